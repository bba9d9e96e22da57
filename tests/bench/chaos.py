"""A study under kill -9, cut links and full disks. It fails if any committed round is not exact.

    python tests/bench/chaos.py [--faults 200] [--seed 0]

Full disks need the right to mount a tmpfs; the last line, JSON, counts each kind of fault.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chaos import SITES, Chaos


def main(faults, seed, scratch):
    def chaos(name, rounds, grace):
        (scratch / name).mkdir()
        return Chaos(scratch / name, seed, rounds, grace)

    mixed = chaos("mixed", 3 * faults + 20, grace=1)
    mixed.run(faults)
    crashes = faults // 5
    calm, crashed = (chaos(name, 3 * crashes + 10, grace=60) for name in ("calm", "crashed"))
    identical = crashed.run(crashes, ["kill server"]) == calm.run(0, ["kill server"])
    result = {
        "faults": mixed.struck,
        "rounds": mixed.rounds,
        "skipped": sum(bool(record["skipped"]) for record in mixed.history),
        "short_of_a_site": sum(0 < len(record["sites"]) < len(SITES) for record in mixed.history),
        f"identical_after_{crashes}_server_crashes": identical,
    }
    print(json.dumps(result))
    return identical


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(given.faults, given.seed, given.keep or Path(folder)))
