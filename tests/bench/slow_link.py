"""`round.py` with each site behind a link of its own: 50 Mbit/s and 50 ms of delay, each way.

    python tests/bench/slow_link.py [--model resnet18|vgg16|gru] [--rounds 3]

The last line printed is JSON.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import round as rounds

from support.relay import Relay

BITS_PER_SECOND, DELAY, SITES = 50e6, 0.05, 5

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=rounds.MODELS, default="resnet18")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as links:

        def route(address):
            return links.enter_context(closing(Relay(address, BITS_PER_SECOND, DELAY))).address

        found = rounds.measure(given.model, SITES, given.rounds, Path(scratch), route)
    # The model comes down and then the update goes up, at 32 bits a parameter.
    carrying = 2 * 32 * found["parameters"] / BITS_PER_SECOND
    print(json.dumps({"seconds_per_round": found["seconds_per_round"], "link_seconds": carrying}))
