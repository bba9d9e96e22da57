"""Entries under `columns` in data.yaml that the study has no use for."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np

from fed_client.data.hints import column_line
from fed_client.data.problems import Problem, some_names
from fed_client.data.site_file import SiteFile
from fed_common.study.data import Data, Events, Table
from fed_common.study.spelling import column_key


def unused_columns(spec: Data, site: SiteFile, columns: Sequence[str]) -> Iterator[Problem]:
    """A misspelt name blocks, as its unit and codes would be lost. Others may serve elsewhere."""
    used = {column_key(name): name for name in (*_names_in(spec), *columns)}
    without_entry = used.keys() - set(map(column_key, site.columns))
    others = []
    for name in site.columns:
        if column_key(name) in used:
            continue
        if close := get_close_matches(column_key(name), without_entry, n=1):
            meant = used[close[0]]
            yield Problem(
                "data.yaml",
                f"'{name}' under columns is not in the study: did you mean '{meant}'?",
                f"Correct the name. If it is for another study, add {column_line(meant, '{}')}.",
            )
        else:
            others.append(name)
    if others:
        listed = some_names(others, np.arange(len(others)))
        cause = f"not in the study, so unused under columns: {listed}"
        fix = "None is needed if it is for another study. The study's name comes first, then yours."
        yield Problem("data.yaml", cause, fix, blocking=False)


def _names_in(spec: Data) -> Iterator[str]:
    yield from filter(None, (spec.label_column, spec.id, spec.patient and spec.patient.column))
    yield from spec.subgroups
    if isinstance(spec, Table | Events):
        yield from spec.features
    if isinstance(spec, Events):
        yield from (spec.time, spec.variable, spec.value)
