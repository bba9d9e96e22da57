"""The queue and consent, through the commands that the coordinator and a site's staff type."""

import csv
import json
import os
import sqlite3
import stat

import pytest

from fed_server import submission
from fed_server.state import open_state
from support.federation import FOUR, THREE, command, sites_by_round


def test_an_invite_approves_one_study_and_each_later_one_waits_for_the_staff(federation):
    federation.start_server()
    federation.submit()
    digest = federation.now()["studies"][0]["digest"][:8]
    assert f"approves small (digest {digest})." in federation.coordinator("invite", "uto").err
    federation.enrol(THREE, policy="approve: ask")
    federation.check_model()
    federation.until(federation.model(at="uto").exists)
    assert federation.model(at="uto").read_bytes() == federation.model().read_bytes()

    assert federation.submit() == 2
    federation.until_study("waiting", *(f"{site}: waits for" for site in THREE), number=2)
    for site in THREE:
        federation.until_logged(site, "is finished")
    assert "Nothing was changed" in federation.staff("uto", "approve", typed="n\n", code=1).err
    assert "--yes" in federation.staff("uto", "approve", code=1).err
    federation.staff("ktt", "decline")
    federation.until_site("ktt", "declined", "its staff declined")
    plan = command("fed-server", "plan", federation.study_file).out
    for site in THREE:
        assert plan in federation.staff(site, "approve", typed="y\n").out
    federation.check_model(2)
    assert [entry["by"] for entry in federation.audit("uto", "approved")] == ["invite", "staff"]


def test_studies_run_in_order_with_named_sites_and_with_newcomers(federation):
    federation.cue(training := "uto works on update 1")
    federation.begin(THREE)
    federation.until_computing(THREE, "update 1")
    federation.enrol(["kut"])
    federation.until_site("kut", "connected", "enrolled after study 1 started")
    federation.submit("name=dropped")
    federation.submit("sites=[swa, ktt, kut]")
    federation.submit()
    federation.coordinator("cancel", 2)
    federation.until_study("queued", "it follows study 1", number=3)
    federation.lift(training)
    rosters = {1: THREE, 3: FOUR[1:], 4: FOUR}
    for number, sites in rosters.items():
        assert sites_by_round(federation.check_model(number)) == [sorted(sites)] * 2
    assert len(federation.audit("uto", "consented")) == 2
    assert not federation.model(2).parent.exists()

    out = federation.folder / "run"
    federation.coordinator("export", 3, "--out", out)
    assert sorted(json.loads((out / "summary.json").read_text())["sites"]) == sorted(FOUR[1:])
    assert (out / "model.safetensors").read_bytes() == federation.model(3).read_bytes()
    assert "ended as cancelled" in federation.coordinator("export", 2, "--out", out, code=1).err
    assert "no study 9" in federation.coordinator("export", 9, "--out", out, code=1).err
    assert "already finished" in federation.coordinator("cancel", 1, code=1).err
    assert "nothing to cancel" in federation.coordinator("cancel", code=1).err


def test_a_study_whose_submit_was_killed_can_be_cancelled(federation):
    federation.start_server()
    with open_state(federation.server) as state:
        number = submission.reserve(state, federation.study())
        federation.coordinator("cancel", 0, code=2)
        federation.coordinator("cancel")
        submission.prepare(state, number, federation.study())
    assert federation.now()["studies"][0]["state"] == "cancelled"


def test_pause_stops_a_site_at_once_and_resume_brings_it_back(federation):
    federation.cue(training := "uto works on update 1")
    federation.begin(THREE)
    federation.until_computing(THREE, "update 1")
    federation.staff("uto", "pause")
    federation.until_site("uto", "paused")
    federation.until_study("paused", "needs 3 sites and has 2")
    federation.lift(training)
    federation.staff("uto", "resume")
    assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2
    events = [entry["event"] for entry in federation.audit("uto")]
    assert events[events.index("paused") + 1 : events.index("resumed")].count("sent") == 0


@pytest.mark.parametrize("leaving", ["withdraw", "revoke"])
def test_a_site_that_leaves_sends_no_more_and_the_others_go_on(federation, leaving):
    federation.cue("kut works on update 2")
    federation.begin(FOUR)
    federation.until_computing(FOUR, "update 2")
    sent = federation.audit("kut", "sent")
    if leaving == "withdraw":
        federation.staff("kut", "withdraw")
        assert "withdrawn" in federation.staff("kut", "status").out
    else:
        federation.coordinator("revoke", "KUT")
        assert federation.exit_code("kut") == 1
        assert "has revoked this site's certificate" in federation.log("kut")
        assert federation.site("kut")["state"] == "revoked"
    assert sites_by_round(federation.check_model()) == [sorted(FOUR), sorted(THREE)]
    assert federation.audit("kut", "sent") == sent


def test_each_study_may_read_its_own_data_and_unfit_data_stays_private(federation):
    for name, count in [("usual", 20), ("other", 40)]:
        rows = [f"{n % 9},{n / 10},{['well', 'ill'][n % 2]}" for n in range(count)]
        (federation.folder / f"{name}.csv").write_text("\n".join(["a,b,label", *rows]))
    (unfit := federation.folder / "unfit.csv").write_text("a,b,label\n1,2,Smith")
    federation.start_server()
    federation.enrol(
        ["uto"], "--data", federation.folder / "usual.csv", policy="min_sites: 1", real=True
    )
    for number, data in [(1, ["--data", federation.folder / "other.csv"]), (2, [])]:
        federation.submit("min_sites=1", "goal=statistics")
        federation.until_study("waiting", "uto: waits for", number=number)
        if data:
            federation.staff("uto", "approve", number, "--yes", "--data", unfit)
            federation.until_site("uto", "failed", "did not pass the check")
        federation.staff("uto", "approve", number, "--yes", *data)
        federation.finish(number)
    counts = [line for line in federation.log("uto").splitlines() if "Records:" in line]
    assert "28 for training" in counts[0]
    assert "14 for training" in counts[1]
    assert "Smith" in federation.log("uto")
    assert "Smith" not in federation.log("server")


def test_what_a_study_leaves_behind_is_audited_and_private(federation):
    federation.cue(training := "uto works on update 2")
    federation.begin(THREE)
    federation.until_computing(THREE, "update 2")
    for folder in (federation.server, federation.folder / "uto"):
        for path in [folder, *folder.rglob("*")] if os.name == "posix" else []:
            if path.suffix != ".draft":  # It may be gone by now.
                assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    federation.lift(training)
    federation.until_logged("uto", "is finished")

    sent = federation.audit("uto", "sent")
    each_round = ["update.bounds", "update", "validation"]
    assert [e["quantity"] for e in sent] == ["statistics", "validation", *each_round * 2, "test"]
    assert all(e["study"] == 1 and e["bytes"] > 0 and len(e["digest"]) == 64 for e in sent)
    assert sent[0]["digest"] != sent[-1]["digest"]
    events = [entry["event"] for entry in federation.audit("server")]
    assert events == ["invited"] * 3 + ["enrolled"] * 3 + ["submitted", "started", "finished"]
    with open_state(federation.server) as state:
        for change in ("DELETE FROM audit", "UPDATE audit SET event = ''"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                state.run(change)

    fingerprint, shown = federation.now()["roster_fingerprint"], federation.staff("uto", "status")
    assert fingerprint in federation.coordinator("status").out
    assert f"ktt, swa, uto\n  Roster fingerprint: {fingerprint}" in shown.out
    federation.staff("uto", "report", "--out", page := federation.folder / "ours.html")
    assert "uto" in page.read_text()


def test_classes_named_like_markup_or_formulas_stay_text_in_what_is_exported(federation):
    federation.begin(THREE, "data.classes=['<script>ill', '=1+1']")
    federation.finish()
    federation.coordinator("export", "--out", out := federation.folder / "run")
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;ill" in page
    assert "<script>ill" not in page
    tables = [path.read_text(encoding="utf-8-sig").splitlines() for path in out.rglob("*.csv")]
    cells = [cell for table in tables for row in csv.reader(table) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
