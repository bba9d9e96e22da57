"""The server dies, fills its disk or is restored, and ends with the undisturbed model."""

import shutil
import signal

import pytest

from support.federation import THREE, Federation

MOMENTUM = ("rounds=3", "strategy.name=fedavgm")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("undisturbed")) as federation:
        federation.begin(THREE, *MOMENTUM)
        federation.finish()
        return federation.model().read_bytes()


def hold_in_round_2(federation, *settings):
    federation.cue(training := "uto works on update 2")
    federation.begin(THREE, *MOMENTUM, *settings)
    federation.until_computing(THREE, "update 2")
    return training


@pytest.mark.parametrize(
    "death",
    [
        "before save_survivors",
        "after save_survivors",
        "while saving",
        "before commit",
        "after commit",
    ],
)
def test_a_killed_server_resumes_by_itself(federation, undisturbed, death):
    training = hold_in_round_2(federation)
    federation.cue(f"server dies {death}")
    federation.lift(training)
    assert federation.exit_code("server") == -signal.SIGKILL
    federation.until_study("paused", "the server is not running")
    federation.lift(f"server dies {death}")
    federation.start_server()
    federation.finish()
    assert federation.model().read_bytes() == undisturbed
    folder = federation.model().parent
    federation.until(lambda: list(folder.iterdir()) == [federation.model()])


def test_the_order_in_which_updates_arrive_changes_no_bit(federation, undisturbed):
    orders = {1: THREE, 2: THREE[::-1], 3: ["swa", "uto", "ktt"]}
    federation.cue(*(f"{site} works on update {round_}" for site in THREE for round_ in orders))
    federation.begin(THREE, *MOMENTUM)
    for round_, order in orders.items():
        federation.until_computing(THREE, f"update {round_}")
        assert len(list(federation.model().parent.glob("round-*"))) == 1  # The rest are pruned.
        for site in order[:-1]:
            federation.until_site(site, "working")
            federation.lift(f"{site} works on update {round_}")
            federation.until_site(site, "ready")
        federation.lift(f"{order[-1]} works on update {round_}")
    federation.finish()
    assert federation.model().read_bytes() == undisturbed


@pytest.mark.parametrize("best", [2, 3])
def test_the_best_round_is_the_one_saved_also_when_it_is_the_last(federation, best):
    others = {0, 1, 2, 3} - {best}
    federation.cue(*(f"{site} errs in validation {round_}" for site in THREE for round_ in others))
    federation.begin(THREE, "rounds=3")
    assert federation.check_model()["best_round"] == best


def test_a_full_disk_pauses_the_server_until_there_is_room(federation, undisturbed):
    training = hold_in_round_2(federation)
    federation.cue(full := "server has a full disk")
    federation.lift(training)
    federation.until_study("paused", "disk is full")
    assert "disk is full" in federation.log("server")
    federation.lift(full)
    federation.finish()
    assert federation.model().read_bytes() == undisturbed


def restore_an_old_backup(federation, training, lost_in, meanwhile=lambda: None):
    """Back up now, run on to a later task, lose the server's folder, and start on the backup."""
    backup = federation.folder / "backup"
    assert federation.stop("server") == 0
    shutil.copytree(federation.server, backup)
    federation.cue(later := f"uto works on {lost_in}")
    federation.lift(training)
    federation.start_server()
    federation.until_computing(THREE, lost_in)
    federation.kill("server")
    shutil.rmtree(federation.server)

    meanwhile()
    federation.server = backup
    federation.lift(later)
    federation.start_server()


def test_a_backup_restores_a_study_although_the_sites_have_gone_further(federation, undisturbed):
    restore_an_old_backup(federation, hold_in_round_2(federation), "test 4")
    assert not any(each["skipped"] for each in federation.finish()["history"])
    assert federation.model(at="backup").read_bytes() == undisturbed
    federation.until(federation.model(at="uto").exists)


def test_a_restored_server_skips_the_noised_rounds_that_the_sites_have_left_behind(federation):
    restore_an_old_backup(federation, hold_in_round_2(federation, "privacy.epsilon=3"), "update 3")
    assert [bool(each["skipped"]) for each in federation.finish()["history"]][:3] == [
        False,
        False,
        True,
    ]
    assert federation.computed("swa").count("update 2") == 1


def test_a_restored_server_skips_a_round_that_the_sites_signed_without_one_of_them(federation):
    federation.cue(training := "uto works on update 1")
    federation.begin([*THREE, "kut"], *MOMENTUM)
    federation.until_computing(THREE, "update 1")
    federation.staff("kut", "pause")
    restore_an_old_backup(
        federation, training, "update 3", lambda: federation.staff("kut", "resume")
    )
    assert federation.finish()["history"][1]["skipped"]


def test_a_site_restored_in_another_folder_carries_on_with_no_invite(federation, undisturbed):
    training = hold_in_round_2(federation)
    assert federation.stop("uto") == 0
    shutil.copytree(federation.folder / "uto", restored := federation.folder / "restored")
    shutil.rmtree(federation.folder / "uto")
    federation.lift(training)
    federation.start_site("uto", state=restored)
    federation.until(federation.model(at="restored").exists)
    assert federation.model(at="restored").read_bytes() == undisturbed


def test_cancel_stops_training_outlasts_a_restart_and_leaves_the_sites_usable(federation):
    federation.cue(training := "uto works on update 1")
    federation.begin(THREE)
    federation.until_site("uto", "working")
    federation.until_computing(THREE, "update 1")
    assert "Cancelled study 1" in federation.coordinator("cancel").out
    federation.until_logged("uto", "is cancelled")
    federation.kill("server")
    federation.start_server("--study", federation.study_file)
    assert [study["state"] for study in federation.now()["studies"]] == ["cancelled"]
    federation.submit()
    federation.until(lambda: federation.computed("uto").count("statistics 0") == 2)
    federation.lift(training)  # Only now: the first training was stopped, and did not run out.
    federation.check_model(2)


def test_a_study_cancelled_while_the_server_is_down_leaves_no_checkpoints(federation):
    hold_in_round_2(federation)
    federation.kill("server")
    federation.coordinator("cancel")
    assert not federation.model().parent.exists()
    federation.start_server()
    federation.until_logged("uto", "is cancelled")
    federation.coordinator("report", "--out", federation.folder / "report")
    assert (federation.folder / "report" / "report.html").exists()


@pytest.mark.parametrize("damage", [lambda key: key.unlink(), lambda key: key.write_text("x")])
def test_a_server_without_its_key_says_so_and_makes_no_new_one(federation, damage):
    federation.start_server()
    federation.kill("server")
    key = (path := federation.server / "authority.key").read_bytes()
    damage(path)
    federation.launch_server()
    assert federation.exit_code("server") == 1
    assert "Restore the folder from a backup" in federation.log("server")
    path.write_bytes(key)
    federation.start_server()
    federation.enrol(["uto"])
