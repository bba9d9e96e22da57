"""Fedward installed outside the checkout, beside the libraries that are already here."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
LIBRARIES = Path(sysconfig.get_path("purelib"))
_OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def build_wheel(source, folder):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", *_OFFLINE, "-w", folder, source], check=True
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(requirement, folder):
    """A new virtual environment. It sees this one's libraries, but not the editable checkout."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (packages / "libraries.pth").write_text(str(LIBRARIES))
    pip = [folder / "bin" / "python", "-m", "pip"]
    subprocess.run([*pip, "install", *_OFFLINE, "--ignore-installed", requirement], check=True)
    return folder
