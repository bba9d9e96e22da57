"""A real site says no to a server that breaks the rules, and writes that down."""

import json

import pytest

from fed_common.secure_sum.fixed_point import Scaled
from fed_common.wire import messages as m
from fed_common.wire.link import LinkLost

UNSAFE = m.Refusal(code="UNSAFE_SUM")


@pytest.fixture
def asked(server, federation):
    assert server.offer(federation.study()).state == "ready"
    assert server.set_task("statistics", 0) == m.Done()
    return server


def assert_written_down(federation, words):
    assert words in federation.log("uto")
    assert words in federation.audit("uto", "refused")[-1]["detail"]


def test_a_sum_of_too_few_sites_is_refused(asked, federation):
    assert asked.say(asked.begin(["swa"])) == UNSAFE
    assert_written_down(federation, "2 sites, where 3 are needed")
    asked.upload(asked.begin())
    assert asked.say(m.Survivors(sites=["swa", "uto"])) == UNSAFE
    asked.sign(asked.upload(asked.begin()))
    assert asked.say(m.Signatures(signatures={})) == UNSAFE


def test_no_second_survivor_set_and_so_no_second_kind_of_share_is_given(asked, federation):
    signatures = asked.sign(asked.upload(asked.begin()))
    first = asked.unmask(signatures).copy()
    without_kut = m.Survivors(sites=["ktt", "swa", "uto"])
    assert asked.say(without_kut) == UNSAFE
    assert asked.say(signatures) == UNSAFE

    asked.restart_site()
    asked.set_task("statistics", 0)
    assert asked.say(asked.begin(["swa", "ktt"])) == m.Refusal(code="SIGNED_OTHERS")
    assert_written_down(federation, "a retry with other sites than were signed")
    asked.upload(asked.begin())
    assert asked.say(without_kut) == UNSAFE
    assert_written_down(federation, "a second survivor set")
    assert (asked.whole_sum() == first).all()


def test_a_peers_keys_cannot_be_swapped_within_a_sum(asked, federation):
    adverts = asked.begin().adverts
    swapped = adverts["swa"].model_copy(update={"mask_key": adverts["ktt"].mask_key})
    assert asked.say(m.KeyList(adverts=adverts | {"swa": swapped})) == UNSAFE
    assert_written_down(federation, "swa's keys are unsigned")


def test_one_update_is_given_at_one_scale_and_for_one_model(asked, federation):
    asked.set_task("update", 1)
    segments = asked.wanted.segments
    asked.whole_sum(Scaled(segments, [10] * (len(segments) + 1)))
    keys = asked.begin(ring=Scaled(segments, [9] * (len(segments) + 1)))
    assert asked.say(asked.share(keys)) == UNSAFE
    assert_written_down(federation, "a second scale")
    assert asked.set_task("update", 1, fill=1.0) == m.Refusal(code="VALUES_LOST")


def test_only_an_approved_studys_scores_are_ever_sent_unmasked(asked, federation):
    for task in [("update", 1), ("validation", 1)]:
        asked.set_task(*task)
        assert asked.say(m.Disclose()) == m.Refusal(code="NOT_IN_PLAN")
    assert not federation.audit("uto", "disclosed")


def test_the_study_and_its_roster_cannot_change_after_consent(asked, federation):
    study = federation.study()
    assert asked.offer(federation.study("rounds=50")).code == "STUDY_CHANGED"
    asked.roster["swa"] = asked.roster["ktt"]
    assert asked.offer(study).code == "STUDY_CHANGED"
    assert "changed after consent" in federation.log("uto")

    asked.run = "1" * 32
    assert asked.offer(study).code == "NEW_PEER_KEY"
    assert asked.set_task("statistics", 0) == m.Refusal(code="NOT_TAKING_PART")


def test_a_roster_with_a_site_that_the_study_does_not_name_is_refused(server, federation):
    assert server.offer(federation.study("sites=[uto, swa, ktt]")).code == "STUDY_CHANGED"


def test_a_study_that_names_code_or_a_file_is_refused(server, federation):
    study = federation.study()
    names = ["os:system", "hf-hub:someone/model", "../model", "local-dir:/tmp"]
    for change in [*({"name": name} for name in names), {"weights": "model.pth"}]:
        terms = study.model_dump(mode="json")
        terms["model"] |= change
        assert server.offer(study, json.dumps(terms)).code == "BAD_STUDY"
    assert not federation.audit("uto", "approved")


def test_a_poll_with_no_offer_does_not_cost_a_site_its_work(asked, federation):
    asked.set_task("update", 1)
    asked.say(m.Poll(offer=None))
    asked.offer(asked.study)
    assert asked.set_task("update", 1) == m.Done()
    assert federation.computed("uto").count("update 1") == 1


def test_a_decoy_offer_does_not_draw_off_withdraw_or_approve(asked, federation):
    asked.run = "1" * 32
    asked.offer(federation.study("name=decoy"))
    for verb in ("approve", "decline"):
        assert "1, small; 2, decoy" in federation.staff("uto", verb, code=1).err
    federation.staff("uto", "withdraw")
    asked.run = "0" * 32
    assert asked.offer(federation.study()).state == "withdrawn"


def test_no_model_is_taken_for_a_study_that_the_site_did_not_join(server, federation):
    assert server.offer(federation.study("min_sites=2")).code == "TOO_FEW_SITES"
    with pytest.raises(LinkLost):
        server.say(m.Ended(run=server.run, state="finished"), 8, [bytes(8)])
    federation.until_logged("uto", "a study that this site never joined")
    assert not (federation.folder / "uto" / "studies").exists()


def test_a_studys_name_stays_text_in_logs_and_on_the_terminal(server, federation):
    name = "\x1b[2J<script>\n2030-01-01 00:00:00 forged"
    server.offer(federation.study().model_copy(update={"name": name}))
    page = federation.staff("uto", "approve", "--yes").out
    for text in (federation.log("uto"), federation.staff("uto", "status").out, page):
        assert "<script>" in text
        assert "\x1b" not in text
        assert "\n2030" not in text
