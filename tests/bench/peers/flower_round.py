"""Seconds per Flower round on loopback when training takes no time.

    python flower_round.py SHAPES.json [--sites 5] [--rounds 5] [--secure]

SHAPES.json lists the shape of each tensor. Without --secure the sites are long-lived gRPC clients,
Flower's fastest form; with it they are SuperNodes under SecAgg+. Neither has TLS, which favours
Flower. The first round is not counted. The last line printed is JSON.
"""

import shutil
import sys
from pathlib import Path

from federation import free_port
from rounds import command_line, report

APP = Path(__file__).with_name("flower_app.py")
PYPROJECT = """
[project]
name = "peer"
version = "1.0.0"
dependencies = []
[tool.flwr.app]
publisher = "peer"
[tool.flwr.app.components]
serverapp = "flower_app:server"
clientapp = "flower_app:client"
"""


def start_plain(federation, sites):
    port = free_port()
    federation.start(sys.executable, APP, "server", f"127.0.0.1:{port}")
    federation.wait_for_port(port)
    for _ in range(sites):
        federation.start(sys.executable, APP, "site", f"127.0.0.1:{port}")


def start_secure(federation, sites):
    port = free_port()
    address, app, home = f"127.0.0.1:{port}", federation.folder / "app", federation.folder / "home"
    app.mkdir()
    shutil.copy(APP, app)
    (app / "pyproject.toml").write_text(PYPROJECT)
    home.mkdir()
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{address}"\ninsecure = true\n'
    )
    link = ["flower-superlink", "--insecure", "--disable-runtime-dependency-installation"]
    federation.start(*link, "--host", "127.0.0.1", "--port", port)
    federation.wait_for_port(port)
    for _ in range(sites):
        own = free_port()
        federation.start("flower-supernode", "--insecure", "--superlink", address, "--port", own)
        federation.wait_for_port(own)
    federation.start("flwr", "run", app, "here")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--secure", action="store_true")
    given = parser.parse_args()
    report(given, start_secure if given.secure else start_plain)
