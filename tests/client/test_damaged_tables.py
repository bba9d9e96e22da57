"""However a site's text files are damaged, the answer is a survey or a message."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_common.errors import FedwardError
from support.site_data import read, spec_of

FEATURES = {"a": {"range": [0, 9]}, "b": {"categories": ["x", "y"]}}
SERIES = "".join(f"{t % 3} {t % 5} {t % 7}\n" for t in range(12))
SITE = "exclude: [row 9, patient z]\nmissing: [-1]\ncolumns: {a: {factor: 1}}\n"
SITES = {
    "table": (
        {"features": FEATURES},
        {"t.csv": "id,patient,a,b,label\n1,p,1.5,x,ill\n2,q,2,y,well\n"},
    ),
    "events": (
        {"features": FEATURES, "steps": 3},
        {
            "e.csv": "id,time,variable,value\n1,0:30,a,1\n2,1:00,b,x\n",
            "l.csv": "id,label\n1,ill\n2,well\n",
        },
    ),
    "connectome": ({"regions": 3}, {"r/1.txt": SERIES, "l.csv": "file,a,label\n1,4,ill\n"}),
}
PIECES = [
    "",
    ",",
    ";",
    "\t",
    "\n",
    '"',
    " ",
    "\0",
    "-",
    "1e308",
    "nan",
    "1.234",
    "#",
    ":",
    "id",
    "é",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 70), st.integers(0, 30), st.sampled_from(PIECES)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("kind", SITES)
@settings(derandomize=True, max_examples=120, deadline=None)
@given(edits=EDITS, labelled=st.booleans())
def test_damage_gives_a_problem_or_inputs_within_bounds(kind, edits, labelled):
    keys, files = SITES[kind]
    spec = spec_of(kind, **keys, subgroups={"a": {"bands": [3]}})
    files = files | {"data.yaml": SITE}
    for file, start, length, piece in edits:
        name = list(files)[file % len(files)]
        files[name] = files[name][:start] + piece + files[name][start + length :]
    with tempfile.TemporaryDirectory() as folder, suppress(FedwardError):
        records = read(spec, Path(folder), files, labelled=labelled).require_clean()
        assert not (np.abs(records.inputs[records.first_view]) > 1).any()
        assert ((records.labels >= 0) == labelled).all()
