"""Seconds per NVFlare round on loopback when training takes no time.

    python nvflare_round.py SHAPES.json [--sites 5] [--rounds 5]

SHAPES.json lists the shape of each tensor. This is NVFlare's simulator with one long-lived process
for each site, no TLS and no secure aggregation, all of which favours NVFlare. The first round is
not counted. The last line printed is JSON.
"""

import shutil
import sys
from pathlib import Path

from rounds import command_line, report


def start(federation, sites):
    app = shutil.copy(Path(__file__).with_name("nvflare_app.py"), federation.folder)
    federation.start(sys.executable, app, "server")


if __name__ == "__main__":
    report(command_line(__doc__).parse_args(), start)
