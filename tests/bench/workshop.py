"""What the table's rows share: the peers' environments, the inputs, and figures used twice."""

import json
import os
import random
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from timing import Failed, timed

HERE = Path(__file__).parent
PEERS = {"flower": ["flwr==1.42.0"], "nvflare": ["nvflare==2.9.0", "tensorboard"]}
CLASSES = ("glioma", "notumor")


@dataclass(frozen=True, eq=False)
class Workshop:
    peers: Path
    scratch: Path
    toy: bool
    """Tiny sizes, which show only that the scripts work."""

    def size(self, real, toy):
        return toy if self.toy else real

    def ours(self, script, *arguments):
        return timed(sys.executable, HERE / script, *arguments)

    def theirs(self, peer, script, *arguments):
        return timed(environment(self.peers / peer), HERE / "peers" / script, *arguments)

    def plain_loop(self, *arguments):
        return self.ours("peers/plain_loop.py", *arguments)

    def folder(self, name):
        (self.scratch / name).mkdir()
        return self.scratch / name

    def written(self, name, content):
        (self.scratch / name).write_text(json.dumps(content))
        return self.scratch / name

    def _federation(self, model, sites, rounds):
        return self.size((model, sites, rounds), ("gru", 3, 3))

    @cache  # noqa: B019 (there is one workshop, for the life of the process)
    def our_rounds(self, model, sites, rounds):
        model, sites, rounds = self._federation(model, sites, rounds)
        return self.ours(
            "round.py", "--model", model, "--sites", sites, "--rounds", rounds
        ).last_line

    def their_rounds(self, peer, model, sites, rounds, *options):
        model, sites, rounds = self._federation(model, sites, rounds)
        shapes = self.scratch / f"{model}.json"
        if not shapes.exists():
            self.written(shapes.name, self.ours("inputs.py", "shapes", model).last_line)
        sizes = "--sites", sites, "--rounds", rounds
        return self.theirs(peer, f"{peer}_round.py", shapes, *sizes, *options).last_line


@cache
def environment(folder):
    """The peer's Python, with the same torch as ours. pip leaves a ready one as it is."""
    python = folder / "bin" / "python"
    if not python.exists():
        timed(sys.executable, "-m", "venv", folder)
    torch = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")]
    timed(python, "-m", "pip", "install", "--quiet", *PEERS[folder.name], *torch)
    return python


def brain_scans(part):
    """The glioma and notumor files of `train` or `test`, in an order that mixes them."""
    root = Path(os.environ.get("FEDWARD_DATA", ""), "brain", part)
    if not all((root / name).is_dir() for name in CLASSES):
        raise Failed("This row needs $FEDWARD_DATA/brain: see docs/speed.md.")
    paths = sorted(path for name in CLASSES for path in (root / name).iterdir())
    random.Random(0).shuffle(paths)
    return paths


def copy_by_class(paths, folder):
    for path in paths:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.parent.name)
    return folder
