"""Small studies and data folders, for tests of the table, event and connectome readers."""

import numpy as np
from pydantic import TypeAdapter

from fed_client.data.survey import survey
from fed_common.study.data import Data


def spec_of(kind, **keys):
    return TypeAdapter(Data).validate_python({"kind": kind, "classes": ["well", "ill"], **keys})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def read(spec, folder, files=None, **options):
    return survey(spec, write(folder, files or {}), folder / ".cache", **options)


def inputs_of(found):
    records = found.require_clean()
    return records.inputs[records.first_view]


def assert_same(found, expected):
    np.testing.assert_allclose(inputs_of(found), inputs_of(expected), atol=1e-6)
    assert found.records.labels.tolist() == expected.records.labels.tolist()


def told(found, blocking=True):
    """The problems, or the warnings, as one text."""
    return "\n".join(
        f"{problem.where}: {problem.cause}. {problem.fix}"
        for problem in found.problems
        if problem.blocking == blocking
    )
