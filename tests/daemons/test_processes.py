"""How the daemons start, log and stop."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from support.federation import THREE, command, sites_by_round

IMPATIENT_SERVER = """
import time
from fed_server.cli import main
time.sleep = lambda _: None  # The hub's client pauses between its tries.
if __name__ == "__main__":
    main()
"""


def test_sigterm_stops_a_training_site_and_both_daemons_carry_on_with_no_options(federation):
    federation.cue(training := "uto works on update 1")
    federation.begin(THREE)
    federation.until_computing(THREE, "update 1")
    assert federation.stop("uto") == 0
    assert "not running" in federation.staff("uto", "status").out
    os.kill(federation.processes["server"].pid, signal.SIGINT)
    assert federation.exit_code("server") == 130
    federation.lift(training)
    federation.launch_server(bare=True)
    federation.start_site("uto")
    assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2


def test_a_second_daemon_on_one_folder_or_under_one_name_is_refused(federation):
    federation.start_server()
    federation.enrol(["uto"])
    assert federation.stop("uto") == 0
    shutil.copytree(federation.folder / "uto", federation.folder / "copy")
    federation.start_site("uto")
    federation.until(lambda: federation.log("uto").count("Connected") == 2)
    federation.launch_server(name="second")
    federation.start_site("twin", state=federation.folder / "uto")
    federation.start_site("copy")
    for name, reason in [
        ("second", "Another daemon is already running"),
        ("twin", "Another daemon is already running"),
        ("copy", "already connected under this site's name"),
    ]:
        assert federation.exit_code(name) == 1
        assert reason in federation.log(name)
    assert federation.log("uto").count("Connected") == 2


def test_a_port_in_use_is_named_and_leaves_nothing_queued(federation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        federation.address = f"127.0.0.1:{taken.getsockname()[1]}"
        federation.launch_server("--study", federation.study_file)
        assert federation.exit_code("server") == 1
        assert f"Port {taken.getsockname()[1]} is already in use" in federation.log("server")
    assert not federation.now()["studies"]


def test_an_unreachable_model_hub_is_named_with_a_way_round_it(federation):
    federation.start_server()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(federation.folder / "hub"),
            "NO_PROXY": "127.0.0.1",
        }
        ours = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGINGFACE_"))}
        (program := federation.folder / "program.py").write_text(IMPATIENT_SERVER)
        arguments = ["submit", "brain-tumor", "--set", "model.name=resnet18.tv_in1k"]
        ended = subprocess.run(
            [sys.executable, program, *arguments, "--state", federation.server],
            env=ours | hub,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    assert "from the model hub" in ended.stderr
    assert "model.weights=FILE" in ended.stderr
    assert not federation.now()["studies"]


def test_json_logs_are_one_object_a_line_and_hold_no_invite(federation):
    federation.start_server("--json-logs")
    code = federation.invite("uto")["uto"]
    federation.start_site("uto", "--invite", code, "--json-logs")
    federation.until_logged("uto", "Connected")
    for name in ("uto", "server"):
        assert federation.stop(name) == 0
        lines = [json.loads(line) for line in federation.log(name).splitlines()]
        assert {tuple(line) for line in lines} == {("time", "level", "message")}
        assert code[-20:] not in federation.log(name)


@pytest.mark.parametrize(
    ("typed", "code", "words"),
    [
        ("fed-server status", 1, "holds no server"),
        ("fed-server invite uto", 1, "holds no server"),
        ("fed-server invite <script>", 1, "cannot be a site's name"),
        ("fed-server invite =1+1", 1, "cannot be a site's name"),
        ("fed-server export", 2, "--out"),
        ("fed-server stauts", 2, "status"),
        ("fed-client status", 1, "holds no site"),
        ("fed-client approve", 1, "holds no site"),
        ("fed-client --invite fw1.abc", 1, "incomplete or mistyped"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(tmp_path, monkeypatch, typed, code, words):
    monkeypatch.chdir(tmp_path)
    said = command(*typed.split())
    assert (said.code, said.out) == (code, "")
    assert words in said.err
    assert not list(tmp_path.iterdir())
