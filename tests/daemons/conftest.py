from contextlib import closing

import pytest

from support.federation import Federation
from support.scripted_server import ScriptedServer


@pytest.fixture
def federation(tmp_path):
    with Federation(tmp_path) as running:
        yield running
        for log in map(running.log, [path.stem for path in tmp_path.glob("*.log")]):
            assert "Traceback" not in log or "broke the reader" in log, log


@pytest.fixture
def server(federation):
    with closing(ScriptedServer(federation)) as scripted:
        yield scripted
