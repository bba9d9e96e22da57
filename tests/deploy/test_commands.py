"""What every command offers, and the commands that stand in for people in a deployment."""

import os
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

from fed_client import cli as client
from fed_client import daemon as site_daemon
from fed_common.study.load import load_study
from fed_common.wire.invite import parse_invite
from fed_lab import cli as lab
from fed_server import cli as server
from fed_server import daemon as server_daemon
from fed_server.invites import revoke
from support.daemons import Daemons
from support.installing import CHECKOUT
from support.learning import small_study

PROGRAMS = {"fed-server": server, "fed-client": client, "fed-lab": lab}
COMMANDS = [
    (program, *filter(None, [name]))
    for program, cli in PROGRAMS.items()
    for name in (None, *typer.main.get_command(cli.app).commands)
]


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code and all that it printed."""

    def run(program, *arguments, **variables):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [program, *map(str, arguments)])
            patch.setattr(sys.modules["__main__"], "__package__", None, raising=False)
            for name, value in variables.items():
                patch.setenv(name, str(value))
            with pytest.raises(SystemExit) as ended:
                PROGRAMS[program].main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def served(monkeypatch):
    """What a daemon would have been started with."""
    calls = []
    for daemon in (server_daemon, site_daemon):
        monkeypatch.setattr(daemon, "serve", lambda *given, **_: calls.append(given))
    monkeypatch.setattr("fed_common.command.start_logging", lambda *_: None)
    monkeypatch.setattr("logging.shutdown", lambda: None)
    monkeypatch.setattr(os, "_exit", sys.exit)
    return calls


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_gives_an_example_whose_options_exist(words, call):
    code, text = call(*words, "--help")
    example = shlex.split(text.split("Example:")[1].split("\n\n")[0])
    assert (code, example[: len(words)]) == (0, list(words))
    command = typer.main.get_command(PROGRAMS[words[0]].app)
    command = command.commands.get(example[1], command)
    known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    assert {word for word in example if word.startswith("--")} <= known


@pytest.mark.parametrize("program", PROGRAMS)
def test_version(program, call):
    assert call(program, "--version") == (0, f"fedward {version('fedward')}\n")


@pytest.mark.parametrize(
    ("program", "typed", "offered"),
    [
        ("fed-server", "inv", "invite"),
        ("fed-client", "--da", "--data"),
        ("fed-lab", "sa", "sample"),
    ],
)
def test_the_shell_can_complete(program, typed, offered, call):
    ask = {f"_{program.upper().replace('-', '_')}_COMPLETE": "complete_bash"}
    _, text = call(program, COMP_WORDS=f"{program} {typed}", COMP_CWORD=1, **ask)
    assert text.split() == [offered]
    assert "--install-completion" in call(program, "--help")[1]


def test_the_servers_options_come_from_variables_and_typed_ones_win(call, served, tmp_path):
    variables = {"STATE": tmp_path, "STUDY": "heart", "SET": "rounds=7 seed=3", "GRACE": 5}
    variables |= {"ADDRESS": "a.example.org:1", "DASHBOARD_TOKEN": ""}
    given = {f"FEDWARD_SERVER_{name}": value for name, value in variables.items()}
    assert call("fed-server", "--grace", "9", **given)[0] == 0
    folder, settings, study, *_ = served[0]
    assert (folder, study) == (tmp_path, load_study("heart", ["rounds=7", "seed=3"]))
    assert (settings.address, settings.grace) == ("a.example.org:1", 9)
    assert settings.dashboard_token is None


def test_a_site_reads_its_own_variables_and_no_others(call, served, tmp_path):
    others = {"FEDWARD_DATA": "/elsewhere", "FEDWARD_LAB_DATA": "/elsewhere"}
    call("fed-client", FEDWARD_CLIENT_SITE="uto", FEDWARD_CLIENT_STATE=tmp_path, **others)
    assert served[0][:4] == (tmp_path, "uto", None, None)


def test_a_subcommands_options_come_from_variables(call, tmp_path):
    code, text = call("fed-lab", "sample", "heart", FEDWARD_LAB_OUT=tmp_path, FEDWARD_LAB_RECORDS=9)
    assert (code, f"Wrote 9 records to {tmp_path}" in text) == (0, True)


@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        (None, (), "Cannot use"),
        (b"\n", (), "is empty"),
        (b"\xff\xfe\x00", (), "incomplete or mistyped"),
        (b"fw1.a", ("--invite", "fw1.b"), "two invites"),
    ],
)
def test_a_bad_invite_file_is_named_as_such(content, more, cause, call, tmp_path):
    if content is not None:
        (tmp_path / "invite").write_bytes(content)
    code, text = call("fed-client", "--invite-file", tmp_path / "invite", *more)
    assert code == 1 and cause in text


def test_delivering_again_spares_enrolled_sites_and_never_lets_a_revoked_one_back(call, tmp_path):
    def delivered():
        options = ("--out", tmp_path / "out", "--state", daemons.server)
        assert call("fed-server", "deliver", "uto", "SWA", "ktt", *options)[0] == 0
        return {path.parent.name: path.read_text() for path in tmp_path.glob("out/*/invite")}

    with Daemons(tmp_path) as daemons:
        daemons.submit(small_study())
        daemons.start_server()
        first = delivered()
        assert all(parse_invite(code).site == site for site, code in first.items())
        daemons.start_site("uto", invite=first["uto"])
        daemons.wait_until(lambda now: now["sites"][0]["state"] != "invited")
        revoke(daemons.server, "swa")
        second = delivered()
    assert {site for site in first if first[site] != second[site]} == {"ktt"}


def test_collect_fails_when_the_study_does_not_finish(call, tmp_path):
    with Daemons(tmp_path) as daemons:
        daemons.submit(small_study())
    assert call("fed-server", "cancel", "--state", daemons.server)[0] == 0
    code, text = call("fed-server", "collect", "--out", tmp_path / "out", "--state", daemons.server)
    assert code == 1 and "Study 1 ended as cancelled" in text


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_client_calls_nothing_that_another_system_lacks(platform, tmp_path):
    """typeshed knows which parts of the standard library each system has."""
    canary = tmp_path / "canary.py"
    canary.write_text("import os\nos.sched_getaffinity(0)\n")
    done = subprocess.run(
        [
            *(sys.executable, "-m", "mypy", "--config-file=", f"--platform={platform}"),
            *("--no-site-packages", "--ignore-missing-imports", f"--cache-dir={os.devnull}"),
            *(CHECKOUT / "client" / "fed_client", CHECKOUT / "common" / "fed_common", canary),
        ],
        capture_output=True,
        text=True,
    )
    lacking = [line for line in done.stdout.splitlines() if ": error: Module " in line]
    assert len(lacking) == 1 and "canary.py" in lacking[0], done.stdout + done.stderr
