"""Time and peak memory of every command on every kind of data, small and at ten times the size.

    python tests/bench/scaling.py [--kinds table events ...] [--shrink 1] [--cpu]

Inputs are generated. A command that grows no faster than its input shows at most 10×, and less
the more of its time goes to starting. It prints a Markdown table, a line at a time. Linux only.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import Failed, installed, timed

SERVER, CLIENT, LAB = map(installed, ("fed-server", "fed-client", "fed-lab"))
INPUTS = sys.executable, Path(__file__).with_name("inputs.py")
ONE_ROUND = "--set", "rounds=1"
PRIVATE = "--set", "privacy.epsilon=8"
MODEL = "run/model.safetensors"


def records(preset, every, count, folder):
    """A study's life, from making its data to explaining one record in `every`."""
    run = partial(timed, cwd=folder)
    yield "fed-lab sample", run(LAB, "sample", preset, "--records", count, "--out", "data")
    yield "fed-client check", run(CLIENT, "check", preset, "--data", "data")
    study = LAB, "run", preset, "--data", "data"
    yield "fed-lab run, one round", run(*study, *ONE_ROUND, "--out", "run")
    yield "fed-lab run, ε = 8", run(*study, *PRIVATE, "--out", "private")
    yield "fed-client predict", run(CLIENT, "predict", MODEL, "data")
    limit = "--limit", max(1, count // every)
    yield f"fed-client explain, one in {every}", run(CLIENT, "explain", MODEL, "data", *limit)


def volumes(form, count, folder):
    """Once read, a volume's slices are images like any others."""
    timed(*INPUTS, "volumes", folder / "data", form, count)
    yield "fed-client check", timed(CLIENT, "check", "brain-tumor", "--data", "data", cwd=folder)


def rounds(count, folder):
    """The commands that read a study's history, and the plan of as many private rounds."""
    run, server, site = partial(timed, cwd=folder), ("--state", "server"), ("--state", "uto")
    timed(*INPUTS, "states", folder, count)
    length = "--set", f"rounds={count}"
    yield "fed-server plan, ε = 8", run(SERVER, "plan", "heart-published", *length)
    for command in ("status", "audit", "report"):
        yield f"fed-server {command}", run(SERVER, command, *server)
        yield f"fed-client {command}", run(CLIENT, command, *site)
    yield "fed-server export", run(SERVER, "export", *server, "--out", "run")
    yield "fed-client export", run(CLIENT, "export", MODEL)
    yield "fed-server submit", run(SERVER, "submit", "heart", *length, *server)


def invites(count, folder):
    timed(*INPUTS, "states", folder, 1)
    names = (f"site{number}" for number in range(count))
    yield "fed-server invite", timed(SERVER, "invite", *names, "--state", folder / "server")


def seeds(count, folder):
    options = "--seeds", count, "--baselines", "pooled", *ONE_ROUND, "--out", folder / "out"
    yield "fed-lab compare, one round", timed(LAB, "compare", "heart", *options)


# What is timed, the small size, and its unit.
KINDS = {
    "table": (partial(records, "heart", 500), 10_000, "rows"),
    "events": (partial(records, "icu", 20), 400, "stays"),
    "connectome": (partial(records, "autism", 5), 100, "connectomes"),
    "pictures": (partial(records, "brain-tumor", 10), 200, "pictures"),
    "dicom": (partial(volumes, "dicom"), 10, "DICOM series"),
    "nifti": (partial(volumes, "nifti"), 10, "NIfTI volumes"),
    "rounds": (rounds, 20, "rounds"),
    "invites": (invites, 10, "sites"),
    "seeds": (seeds, 1, "seeds"),
}


def measure(work, count):
    with tempfile.TemporaryDirectory() as scratch:
        return dict(work(count, Path(scratch)))


def print_lines(kind, shrink, clock):
    work, usual, unit = KINDS[kind]
    count = max(1, usual // shrink)
    small, large = measure(work, count), measure(work, 10 * count)
    for command in small:
        before, after = (getattr(each[command], clock) for each in (small, large))
        print(
            f"| {command} | {count:,} and {10 * count:,} {unit} | {before:.2f} s "
            f"| {after:.2f} s | {after / before:.1f}× "
            f"| {small[command].peak_mib} and {large[command].peak_mib} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--shrink", type=int, default=1, help="divides every size")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    given = parser.parse_args()
    clock = "cpu_seconds" if given.cpu else "seconds"
    print("| Command | Input | Small | Ten times | Growth | Peak memory, MiB |")
    print("| --- " * 6 + "|")
    failed = []
    for kind in given.kinds:
        try:
            print_lines(kind, given.shrink, clock)
        except Failed as error:
            print(error, file=sys.stderr)
            failed.append(kind)
    if failed:
        sys.exit(f"Could not measure: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
