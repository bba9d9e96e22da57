"""The units in deploy/systemd, as far as systemd can judge them without starting them."""

import shutil
import subprocess
import sysconfig

import pytest

from support.installing import CHECKOUT

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


@pytest.fixture(params=["fed-server.service", "fed-client.service"])
def unit(request, tmp_path):
    """The unit, with its command where this environment has it."""
    text = (CHECKOUT / "deploy" / "systemd" / request.param).read_text()
    path = tmp_path / request.param
    path.write_text(text.replace("/opt/fedward/bin", sysconfig.get_path("scripts")))
    return path


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_systemd_finds_nothing_wrong(unit):
    done = analyze("verify", unit)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_a_misspelt_key_would_be_noticed(unit):
    unit.write_text(unit.read_text().replace("ProtectSystem", "ProtectSistem"))
    assert unit.name in analyze("verify", unit).stderr


def test_the_exposure_is_low(unit):
    done = analyze("security", "--offline=true", "--threshold=25", unit)
    assert done.returncode == 0, done.stdout
