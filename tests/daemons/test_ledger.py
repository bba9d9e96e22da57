"""The site's policy and ledger, and the rule that noise is drawn once."""

import json
import signal

import pytest

from fed_common.secure_sum.fixed_point import Scaled
from fed_common.study import plan
from fed_common.wire import messages as m
from fed_common.wire.link import LinkLost
from support.federation import THREE

DP = "privacy.epsilon=3"


def spending(federation):
    return json.loads(federation.staff("uto", "status", "--json").out)


def test_the_coordinator_sees_which_rule_of_its_policy_made_each_site_decline(federation):
    federation.start_server()
    policies = {
        "uto": ("min_sites: 4", "more sites in every sum"),
        "swa": ("require_dp: true", "requires differential privacy"),
        "ktt": ("lifetime_epsilon: 10", "lifetime privacy budget"),
        "kut": ("results_by_site: false", "results under its own name"),
    }
    for site, (rule, _) in policies.items():
        federation.enrol([site], policy=f"approve: always\n{rule}")
    federation.submit("evidence.by_site=true")
    for site, (_, reason) in policies.items():
        federation.until_site(site, "declined", reason)
        assert not federation.audit(site, "consented")
    federation.until_study("waiting", *(reason for _, reason in policies.values()))
    assert "swa is not taking part (declined)" in federation.log("server")
    refusal = federation.staff("ktt", "approve", "--yes", code=1).err
    assert "a study without DP counts as unlimited" in refusal


def test_studies_add_up_against_the_budget_and_none_is_refunded(server, federation):
    policy = federation.folder / "uto" / "policy.yaml"
    policy.write_text("approve: always\nlifetime_epsilon: 7")
    for run, epsilon, code in [(1, 3, None), (2, 3, None), (3, 1.5, "OVER_BUDGET"), (4, 1, None)]:
        server.run = str(run) * 32
        assert server.offer(federation.study(f"privacy.epsilon={epsilon}")).code == code
        server.say(m.Ended(run=server.run, state="cancelled"))
        if run == 2:
            shown = " ".join(federation.staff("uto", "status").out.split())
            assert "so far: epsilon 6, delta 2e-06 Lifetime budget: epsilon 7" in shown
            assert "Left: epsilon 1, delta 9.8e-05" in shown
    now = spending(federation)
    assert [each["spent"] and each["spent"]["epsilon"] for each in now["studies"]] == [
        3,
        3,
        None,
        1,
    ]
    assert (now["spent"]["epsilon"], now["left"]["epsilon"]) == (7, 0)


def test_a_study_without_dp_spends_everything(server, federation):
    server.offer(federation.study())
    assert spending(federation)["spent"]["epsilon"] == "unlimited"
    (federation.folder / "uto" / "policy.yaml").write_text("approve: always\nlifetime_epsilon: 900")
    server.run = "1" * 32
    assert server.offer(federation.study(DP)).code == "OVER_BUDGET"


@pytest.mark.parametrize("content", ["", "# all gone\n", "require_dp: maybe", "min_sights: 3"])
def test_a_broken_policy_stops_a_study_and_never_loosens(server, federation, content):
    assert server.offer(federation.study()).state == "ready"
    (federation.folder / "uto" / "policy.yaml").write_text(content)
    assert server.set_task("statistics", 0) == m.Refusal(code="BAD_POLICY")
    assert "The policy cannot be read" in federation.staff("uto", "status").out


def test_nothing_is_computed_or_sent_until_the_charge_is_on_disk(server, federation):
    study, policy = federation.study(DP), federation.folder / "uto" / "policy.yaml"
    policy.write_text("approve: ask")
    assert server.offer(study).state == "awaiting"
    federation.staff("uto", "approve", "--yes")
    federation.cue(full := "uto has a full disk")
    assert server.offer(study).code == "DISK_FULL"
    assert server.set_task("statistics", 0) == m.Refusal(code="NOT_TAKING_PART")
    assert not federation.computed("uto")
    federation.lift(full)
    server.offer(study)
    server.set_task("statistics", 0)
    server.whole_sum()
    federation.kill("uto")
    events = [entry["event"] for entry in federation.audit("uto")]
    assert events[-2:] == ["consented", "sent"]
    assert spending(federation)["spent"] == {"epsilon": 3, "delta": 1e-6}


def test_a_quantity_with_no_entry_in_the_plan_cannot_pass_the_gate(server, federation):
    study = federation.study(DP, "rounds=20")
    server.offer(study)
    unplanned = min(set(range(1, 21)) - set(plan.validated_rounds(study)))
    for task in [
        ("validation", unplanned),
        ("statistics", 1),
        ("update", 0),
        ("update", 22),
        ("gradient", 1),
        ("class_loss", 1),
        ("head_start", 0),
        ("test", 20),
        ("external_test", 21),
    ]:
        assert server.set_task(*task) == m.Refusal(code="NOT_IN_PLAN"), task
    unknown = server.task.model_copy(update={"quantity": "records"})
    assert server.say(unknown) == m.Refusal(code="NOT_IN_PLAN")
    assert not federation.computed("uto")
    assert server.set_task("validation", 20) == m.Done()


@pytest.mark.parametrize("name", ["update", "validation"])
def test_a_site_killed_all_around_a_noised_release_draws_and_pays_once(server, federation, name):
    def release():
        assert server.set_task(name, 2) == m.Done()
        segments = server.wanted.segments
        ring = Scaled(segments, [4] * (len(segments) + 1)) if name == "update" else None
        return server.whole_sum(ring).copy()

    server.offer(federation.study(DP))
    for death in ("before Done", "before Vector", "during Vector", "before Revealed"):
        federation.cue(cue := f"uto dies {death} in {name} 2")
        with pytest.raises(LinkLost):
            release()
        federation.processes["uto"].join()
        assert federation.processes["uto"].exitcode == -signal.SIGKILL
        federation.lift(cue)
        server.restart_site()
    first = release()
    server.restart_site()
    assert first.any()
    assert (release() == first).all()
    assert federation.computed("uto") == [f"{name} 2"]
    assert len({entry["digest"] for entry in federation.audit("uto", "sent")}) == 1
    assert len(federation.audit("uto", "consented")) == 1
    assert spending(federation)["spent"]["epsilon"] == 3


def test_noise_is_not_drawn_again_for_another_model_or_a_round_long_past(server, federation):
    server.offer(federation.study(DP))
    server.set_task("update", 1)
    assert server.set_task("update", 1, fill=1.0) == m.Refusal(code="VALUES_LOST")
    server.set_task("update", 2)
    server.restart_site()
    assert server.set_task("update", 1) == m.Refusal(code="VALUES_LOST")
    assert federation.computed("uto") == ["update 1", "update 2"]


def test_a_private_study_survives_a_sites_restart_and_is_charged_once(federation):
    federation.cue(death := "uto dies before Revealed in update 1")
    federation.begin(THREE, DP)
    federation.exit_code("uto")
    federation.lift(death)
    federation.start_site("uto")
    assert all(len(each["sites"]) == 3 for each in federation.finish()["history"])
    assert federation.computed("uto").count("update 1") == 1
    assert spending(federation)["spent"]["epsilon"] == 3
