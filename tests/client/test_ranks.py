"""A site of two processes gives what a site of one does."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from fed_common.study.load import load_study
from fed_lab.sample.folder import write_sample
from fed_server.invites import invite
from support import two_ranks
from support.daemons import Daemons

SCRIPTS = Path(sysconfig.get_path("scripts"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return str(held.getsockname()[1])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    place |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "LOCAL_WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "support.two_ranks", folder],
            env=os.environ | place | {"RANK": rank},
            cwd=Path(two_ranks.__file__).parents[1],
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        ends = [(rank.communicate(timeout=300)[1], rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert (folder / "answers.npz").exists(), ends
    return {"ends": ends, **np.load(folder / "answers.npz")}


@pytest.mark.parametrize("case", two_ranks.CASES)
def test_two_ranks_answer_as_one_process_does(case, shared, tmp_path):
    alone = two_ranks.answer(case, tmp_path)
    assert alone.any() or case == "no records"
    # A last bit can round a noised entry to the next point of its grid, at most 1/256 of the noise.
    tolerance = 1e-3 if case.startswith("private") else 1e-4
    assert np.linalg.norm(shared[case] - alone) <= tolerance * np.linalg.norm(alone)


def test_rank_zero_can_stop_a_round_midway(shared):
    assert shared["stopped"].all()


def test_rank_zero_hears_that_another_rank_cannot_read_the_study(shared):
    assert shared["called_off"]


def test_after_a_fault_in_mid_step_every_rank_exits_and_says_why(shared):
    for rank, (log, code) in enumerate(shared["ends"]):
        assert code == 1 and f"Rank {rank} of this site stops: its ranks lost each other" in log
    assert "MemoryError" in shared["ends"][0][0]


def test_a_site_under_torchrun_finishes_a_study_and_stops_cleanly(tmp_path):
    study = load_study("heart", ["rounds=2", "min_sites=1", "model.name=mlp"])
    write_sample(study.data, tmp_path / "records", records=100)
    (tmp_path / "policy.yaml").write_text("min_sites: 1")
    with Daemons(tmp_path) as daemons, (tmp_path / "uto.log").open("w") as log:
        daemons.submit(study)
        daemons.start_server()
        site = subprocess.Popen(
            [
                *(SCRIPTS / "torchrun", "--nproc-per-node", "2", "--master-port", free_port()),
                *("--no-python", SCRIPTS / "fed-client", "--state", "uto", "--data", "records"),
                *("--policy", "policy.yaml", "--invite", invite(daemons.server, ["uto"])["uto"]),
            ],
            cwd=tmp_path,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stderr=log,
        )
        try:
            daemons.wait_until(
                lambda now: site.poll() is not None or now["studies"][0]["state"] == "finished", 300
            )
            assert site.poll() is None, daemons.log("uto")
        finally:
            site.send_signal(signal.SIGTERM)
            site.wait(60)
    assert "This site works on 2 ranks." in daemons.log("uto")
    assert daemons.log("uto").count("Enrolled as uto") == 1
    assert "Stopped. Start again to carry on." in daemons.log("uto")
