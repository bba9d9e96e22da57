"""Fedward beside its peers on the same work, as the Markdown table of docs/speed.md.

    python tests/bench/table.py [--rows round predict ...] [--into docs/speed.md]

Each row is saved as it ends. A run measures the rows that it names, or all, and prints them with
the saved ones; `--rows` with no names only prints. It needs Linux and a quiet machine.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from rows import ROWS, Line
from timing import Failed
from workshop import Workshop

HEADER = ("Work", "Fedward", "Against", "Measured", "Target", "Holds")
START, END = "<!-- table: start -->", "<!-- table: end -->"


def hardware():
    model = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores ({model or os.uname().machine}) with {memory:.0f} GiB of memory"


def markdown(saved):
    lines = [Line(*line) for name in ROWS if name in saved for line in saved[name]["lines"]]
    cells = [(*line[:-1], {True: "yes", False: "**no**", None: ""}[line.holds]) for line in lines]
    table = ["| " + " | ".join(row) + " |" for row in (HEADER, ("---",) * len(HEADER), *cells)]
    notes = sorted({f"Measured on {row['hardware']}." for row in saved.values()})
    if toys := [name for name, row in saved.items() if row["toy"]]:
        notes.append(f"At toy size, where the figures mean nothing: {', '.join(toys)}.")
    if missing := [name for name in ROWS if name not in saved]:
        notes.append(f"Not measured: {', '.join(missing)}.")
    return "\n".join([*table, "", " ".join(notes)])


def measure(name, shop):
    began = time.monotonic()
    print(f"{name} ...", file=sys.stderr, flush=True)
    lines = list(ROWS[name](shop))
    for line in lines:
        print("  " + "; ".join(filter(None, line[:-1])), file=sys.stderr)
    print(f"  ({time.monotonic() - began:.0f} s)", file=sys.stderr, flush=True)
    return {"lines": lines, "hardware": hardware(), "toy": shop.toy}


def put_into(page, table):
    before, _, rest = page.read_text().partition(START)
    page.write_text(f"{before}{START}\n{table}\n{END}{rest.partition(END)[2]}")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    add("--peers", type=Path, default=".venv-peers", help="holds the peers' environments")
    add("--results", type=Path, default="build/speed.json", help="where rows are saved")
    add("--into", type=Path, help="a page whose marked table is replaced")
    add("--toy", action="store_true", help="tiny sizes, to try the scripts")
    given = parser.parse_args()
    if given.into and not all(mark in given.into.read_text() for mark in (START, END)):
        parser.error(f"{given.into} needs the lines {START} and {END}")
    return given


def main():
    given, failed = arguments(), []
    saved = json.loads(given.results.read_text()) if given.results.exists() else {}
    given.results.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        shop = Workshop(given.peers.absolute(), Path(scratch), given.toy)
        for name in dict.fromkeys(given.rows):
            try:
                saved[name] = measure(name, shop)
            except Failed as error:
                print(error, file=sys.stderr)
                failed.append(name)
                saved.pop(name, None)
            given.results.write_text(json.dumps(saved, indent=1))
    print(markdown(saved))
    if given.into:
        put_into(given.into, markdown(saved))
    if failed:
        sys.exit(f"Could not measure: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
