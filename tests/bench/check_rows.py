"""Time and peak memory of `fed-client check` on made-up tables and event logs.

    python tests/bench/check_rows.py [--rows 100000 1000000]

A table has the columns of the `heart` preset, with an id and a patient. An event log is one table
of the `icu` preset's variables, with 200 events to a stay. Each is checked in a process of its
own. The last line is JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fed_common.study.load import load_study

EVENTS_IN_A_STAY = 200
# A child's peak memory starts at its parent's, so this process never holds a whole table.
ROWS_AT_ONCE = 10_000
CHECK = "from fed_client.cli import main; main()"


def cells(feature, count, random):
    if feature.categories:
        return random.choice(feature.categories, count).tolist()
    return [f"{value:.2f}" for value in random.uniform(*feature.range, count)]


def table_rows(spec, numbers, random):
    columns = {"id": numbers, "patient": numbers // 2, "num": numbers // 2 % 2}
    return columns | {name: cells(f, len(numbers), random) for name, f in spec.features.items()}


def event_rows(spec, numbers, random):
    values = {name: iter(cells(f, len(numbers), random)) for name, f in spec.features.items()}
    variables = random.choice(list(values), len(numbers)).tolist()
    stays = numbers // EVENTS_IN_A_STAY
    return {
        "RecordID": stays,
        "In-hospital_death": stays % 2,
        "Time": [f"{m // 60}:{m % 60:02}" for m in random.integers(48 * 60, size=len(numbers))],
        "Parameter": variables,
        "Value": [next(values[name]) for name in variables],
    }


def write(path, preset, make_rows, rows):
    spec, random = load_study(preset).data, np.random.default_rng(0)
    with path.open("w") as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            columns = make_rows(spec, np.arange(start, min(rows, start + ROWS_AT_ONCE)), random)
            if start == 0:
                print(*columns, sep=",", file=file)
            file.writelines(
                ",".join(map(str, row)) + "\n" for row in zip(*columns.values(), strict=True)
            )


def measure(preset, path, records):
    command = [sys.executable, "-c", CHECK, "check", preset, "--data", path, "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or report["parts"]["all"]["records"] != records:
        sys.exit(f"check failed: {report}")
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mib": usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes, results = parser.parse_args().rows, []
    for preset, make_rows, each in (
        ("heart", table_rows, 1),
        ("icu", event_rows, EVENTS_IN_A_STAY),
    ):
        for rows in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch) / "rows.csv"
                write(path, preset, make_rows, rows)
                measured = measure(preset, path, -(-rows // each))
            results.append({"preset": preset, "rows": rows, **measured})
            print(", ".join(f"{key} {value}" for key, value in results[-1].items()), flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
