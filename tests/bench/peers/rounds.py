"""Timing a peer's rounds. Its app writes a line for each: when it ended, and the first weight."""

import argparse
import json
import math
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

from federation import Federation, OutOfMemory, mib

STEP = 1e-3


def command_line(doc):
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("shapes", type=Path)
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shrink", type=int, default=1, help="divides each tensor's first side")
    return parser


def measure(shapes, sites, rounds, start, folder):
    stamps, work = folder / "stamps", folder / "work.json"
    stamps.touch()
    keys = {"shapes": shapes, "sites": sites, "rounds": rounds, "step": STEP, "stamps": str(stamps)}
    work.write_text(json.dumps(keys))
    with Federation(folder, PEER_WORK=str(work)) as federation:
        start(federation, sites)
        patience = 120 + 240 * rounds
        if not federation.wait_until(lambda: stamps.read_text().count("\n") == rounds, patience):
            federation.fail("The peer did not finish.")
        peak = mib(f"/proc/{federation.processes[0].pid}/status", "VmHWM")
        ends, weights = zip(*map(json.loads, stamps.read_text().splitlines()), strict=True)
        # A failed round leaves the model as it was. SecAgg+ rounds each weight coarsely.
        if not math.isclose(weights[-1], rounds * STEP, abs_tol=STEP / 2):
            federation.fail(f"The rounds did not add up: the first weight is {weights[-1]}.")
    seconds = statistics.median(later - earlier for earlier, later in pairwise(ends))
    return {"seconds_per_round": round(seconds, 4), "first_process_peak_mib": peak}


def report(given, start):
    """`start(federation, sites)` starts the peer's processes."""
    shapes = [
        [math.ceil(first / given.shrink), *rest]
        for first, *rest in json.loads(given.shapes.read_text())
    ]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result = measure(shapes, given.sites, given.rounds, start, Path(scratch))
        except OutOfMemory:
            result = {"out_of_memory": True}
    print(json.dumps(result))
