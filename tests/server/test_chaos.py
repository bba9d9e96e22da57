from support.chaos import Chaos


def test_under_random_faults_every_committed_model_is_exact(tmp_path):
    chaos = Chaos(tmp_path, seed=1, rounds=45, grace=1)
    chaos.run(faults=8)
    assert chaos.struck.total() == 8


def test_server_crashes_leave_the_final_model_bit_identical(tmp_path_factory):
    calm, crashed = (Chaos(tmp_path_factory.mktemp("run"), 2, rounds=16, grace=60) for _ in "ab")
    assert crashed.run(3, ["kill server"]) == calm.run(0, ["kill server"])
