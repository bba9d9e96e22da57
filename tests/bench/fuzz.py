"""Fuzz the frame, message and invite parsers under a cap on memory and time.

python tests/bench/fuzz.py [--examples 20000]
"""

import argparse
import json
import resource
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from hypothesis import given, settings

from support.fuzzing import HEADERS, parse_or_refuse

MEMORY_BYTES = 2**30
MILLISECONDS_EACH = 1000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--examples", type=int, default=20_000)
    examples = parser.parse_args().examples
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    capped = settings(max_examples=examples, deadline=MILLISECONDS_EACH, database=None)
    capped(given(HEADERS)(parse_or_refuse))()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"examples": examples, "peak_mib": peak}))
