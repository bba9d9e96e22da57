"""Sites that die, stall, fail or lose their link never cost a wrong model."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest

from fed_client import daemon
from fed_client.dial import Unreachable
from fed_common.models.file import read_model
from support.federation import FOUR, THREE, sites_by_round
from support.middlebox import Middlebox


@pytest.mark.parametrize(
    ("death", "counted"),
    [
        ("before Done in update 1", False),
        ("before Revealed in update.bounds 1", False),
        ("before Sealed in update 1", False),
        ("before Vector in update 1", False),
        ("during Vector in update 1", False),
        ("before Signed in update 1", True),
        ("before Revealed in update 1", True),
    ],
)
def test_a_site_that_dies_leaves_the_exact_sum_of_those_that_uploaded(federation, death, counted):
    federation.cue(f"kut dies {death}")
    federation.begin(FOUR)
    assert federation.exit_code("kut") == -signal.SIGKILL
    federation.cue("server stops waiting")
    study = federation.check_model()
    assert sites_by_round(study) == [sorted(FOUR if counted else THREE), sorted(THREE)]
    assert study["best_round"] == 2


def test_a_signed_round_that_cannot_be_unmasked_is_skipped_and_the_study_waits(federation):
    federation.cue("ktt dies before Revealed in update 1")
    federation.begin(THREE)
    federation.exit_code("ktt")
    federation.cue("server stops waiting")
    federation.until_study("paused", "round 2 needs 3 sites", "ktt: it is not connected")
    federation.start_site("ktt")
    study = federation.check_model()
    assert sites_by_round(study) == [[], sorted(THREE)]
    assert "did not all return" in study["history"][1]["skipped"]


def test_a_site_that_restarts_in_time_finishes_the_round_that_it_signed(federation):
    federation.cue(death := "ktt dies before Revealed in update 1")
    federation.begin(THREE)
    federation.exit_code("ktt")
    federation.lift(death)
    federation.start_site("ktt")
    assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2


def test_a_site_whose_link_drops_backs_off_rejoins_and_keeps_its_trained_update(federation):
    federation.start_server()
    federation.enrol(["swa", "ktt"])
    with Middlebox(federation.address) as network:
        federation.enrol(["uto"], "--address", network.address)
        federation.cue(training := "uto works on update 1")
        federation.submit()
        federation.until_computing(["uto"], "update 1")
        so_far = network.packets
        federation.until(lambda: network.packets > so_far + 10)  # Heartbeats: it is never idle.
        assert federation.site("uto")["progress"] == 0.5

        network.down, so_far = True, len(network.connections)
        network.drop()
        federation.cue("server stops waiting")
        federation.until_study("paused", "uto: it is not connected")
        federation.lift(training)
        federation.until(lambda: len(network.connections) >= so_far + 3)
        assert "offline" in federation.staff("uto", "status").out
        network.down = False
        assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2
    assert federation.computed("uto").count("update 1") == 1
    assert len(federation.audit("uto", "enrolled")) == 1
    assert federation.log("uto").count("not with TLS 1.3") == 1


def test_a_site_with_no_progress_is_left_out_and_named_and_a_slow_one_is_not(federation):
    federation.cue(stall := "kut stalls in update 1", slow := "uto works on update 1")
    federation.start_server("--patience", 2)
    federation.enrol(FOUR)
    federation.submit()
    federation.until_site("kut", "late", "no progress")
    assert "no progress" in federation.coordinator("status").out
    federation.cue(held := "uto works on validation 1")
    federation.lift(slow)
    federation.until_computing(["uto"], "validation 1")
    federation.lift(stall)
    federation.until(lambda: federation.site("kut")["state"] != "late")
    federation.lift(held)
    assert sites_by_round(federation.check_model()) == [sorted(THREE), sorted(FOUR)]


def test_when_every_site_fails_the_study_pauses_says_why_and_names_no_file(federation):
    federation.cue(*(failures := [f"{site} fails in update 1" for site in THREE]))
    federation.begin(THREE)
    federation.until_study("paused", *(f"{site}: it met an error" for site in THREE))
    assert "No study has finished" in federation.coordinator("export", "--out", "x", code=1).err
    assert "Smith" in federation.log("uto")
    assert "Smith" not in federation.log("server") + federation.coordinator("status", "--json").out
    federation.lift(*failures)
    federation.check_model()


def test_a_site_with_nan_says_so_and_sits_one_round_out(federation):
    federation.cue("kut gets NaN in update 1")
    federation.begin(FOUR)
    assert sites_by_round(federation.check_model()) == [sorted(THREE), sorted(FOUR)]
    assert np.isfinite(read_model(federation.model()).weights.flat).all()
    assert "left out kut: its result was NaN" in federation.log("server")
    assert "NaN" in federation.log("kut")
    sent = [(entry["round"], entry["quantity"]) for entry in federation.audit("kut", "sent")]
    assert not {(1, "update"), (1, "update.bounds")} & set(sent)


@pytest.mark.parametrize(
    ("misdeed", "logged"),
    [
        ("sends too few bytes", "were due"),
        ("replays its keys", "keys that it did not sign for this sum"),
        ("signs as uto", "keys that it did not sign for this sum"),
    ],
)
def test_a_site_that_breaks_the_protocol_is_cut_off_and_left_out(federation, misdeed, logged):
    federation.cue(f"kut {misdeed} in update 1")
    federation.begin(FOUR)
    assert sites_by_round(federation.check_model())[0] == sorted(THREE)
    assert any(
        "Cut off kut" in line and logged in line for line in federation.log("server").splitlines()
    )


def test_a_site_with_a_full_disk_says_so_and_goes_on_when_there_is_room(federation):
    federation.cue(training := "ktt works on update 1")
    federation.begin(THREE)
    federation.until_computing(["ktt"], "update 1")
    federation.cue(full := "ktt has a full disk")
    federation.lift(training)
    federation.until_study("paused", "ktt: its disk is full")
    assert "disk is full" in federation.log("ktt")
    federation.lift(full)
    assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2


def test_a_round_that_lost_one_of_its_sites_is_skipped_once_others_could_go_on(federation):
    federation.cue("ktt dies before Advert in update 1")
    federation.start_server()
    federation.enrol(FOUR)
    federation.staff("kut", "pause")
    federation.submit()
    federation.exit_code("ktt")
    federation.cue("server stops waiting")
    federation.until_study("paused", "round 1 needs 3 sites")
    federation.staff("kut", "resume")
    assert sites_by_round(federation.check_model()) == [[], ["kut", "swa", "uto"]]


def test_the_pauses_between_tries_grow_to_a_ceiling_and_never_end(monkeypatch):
    pauses = []

    def attempt():
        if len(pauses) < 1000:
            raise Unreachable("The VPN is down.", "Wait.")

    monkeypatch.setattr(daemon, "time", SimpleNamespace(sleep=pauses.append, monotonic=float))
    daemon._persist(attempt, lambda *_: None)
    assert pauses[0] < pauses[2] < pauses[4] < pauses[6]
    assert 7.5 <= min(pauses[10:]) < max(pauses) <= 15
