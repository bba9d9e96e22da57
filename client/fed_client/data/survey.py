"""Reading a site's data, of any kind, and finding all that is wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

import numpy as np

from fed_client.data.duplicates import Links, Pair, find_copies
from fed_client.data.images.likeness import Likeness
from fed_client.data.problems import Problem, Survey
from fed_client.data.records import Records
from fed_client.data.repeats import first_alike
from fed_client.data.shortcuts import feature_shortcuts
from fed_client.data.site_file import SiteFile, read_site_file
from fed_client.data.unused_columns import unused_columns
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.plugins import load_plugin
from fed_common.progress import Progress, unwatched
from fed_common.study.data import Data, Events, Images, Table

Reader = Callable[..., Survey]
"""(spec, path, site, *, labelled, columns, progress). One for images also takes `cache`."""

# By name, so that a site loads only the libraries of its own kind of data.
_READERS = {
    "images": ("fed_client.data.images.reader", "read_images"),
    "table": ("fed_client.data.tables.reader", "read_table"),
    "events": ("fed_client.data.events.reader", "read_events"),
    "connectome": ("fed_client.data.connectomes.reader", "read_connectomes"),
}
_PLUG_INS = "fedward.readers"
_SHARE_OF_READING = 0.9


def survey(
    spec: Data,
    path: Path,
    cache: Path,
    *,
    labelled: bool = True,
    columns: Sequence[str] = (),
    progress: Progress = unwatched,
) -> Survey:
    """Without labels, as for predictions, records keep their order and are not compared."""
    site = read_site_file(path)
    found = _reader(spec, site)(
        spec,
        path,
        site,
        labelled=labelled,
        columns=columns,
        progress=lambda done: progress(done * _SHARE_OF_READING),
        **({"cache": cache} if isinstance(spec, Images) else {}),
    )
    records, problems = found.records, [*unused_columns(spec, site, columns), *found.problems]
    if len(records) == 0:
        if not any(problem.blocking for problem in problems):
            problems.append(_nothing_in(path, spec, found))
    else:
        _refuse_unfit_inputs(spec, records, site)
        problems += site.exclusions.unmatched()
    if len(records) and labelled:
        if isinstance(spec, Images):
            copies = find_copies(records)
            groups = _joined(records.groups, copies.twins)
            records = replace(records, groups=groups, twins=copies.twins)
            problems += _under_two_labels(records, copies.pairs, spec.classes)
        else:
            records = replace(records, groups=_joined(records.groups, first_alike(records)))
        if isinstance(spec, Table | Events):
            problems += feature_shortcuts(spec, records)
        problems += _absent_classes(records, spec.classes)
    progress(1.0)
    return Survey(records, problems, found.ignored)


def _reader(spec: Data, site: SiteFile) -> Reader:
    if site.reader is None:
        module, name = _READERS[spec.kind]
        return cast(Reader, getattr(import_module(module), name))
    reader: Reader | None = load_plugin(_PLUG_INS, site.reader.lower())
    if reader is None:
        raise FedwardError(
            f"data.yaml names the reader '{site.reader}', which is not installed.",
            f"Install the package that offers it under `{_PLUG_INS}`, or remove `reader:`.",
        )
    return reader


def _refuse_unfit_inputs(spec: Data, records: Records, site: SiteFile) -> None:
    view = records.inputs[records.first_view[:1]][0]
    wanted = np.dtype(np.uint8 if isinstance(spec, Images) else np.float32)
    if (view.shape, view.dtype) != (spec.input_shape, wanted):
        raise FedwardError(
            f"The reader '{site.reader or spec.kind}' gives {view.dtype} inputs of shape "
            f"{view.shape}, but the study needs {wanted} of shape {spec.input_shape}.",
            "Tell the reader's author.",
        )


def _nothing_in(path: Path, spec: Data, found: Survey) -> Problem:
    if found.ignored:
        cause = f"has only records that are left out ({', '.join(found.ignored)})"
    else:
        cause = f"holds no {'images' if isinstance(spec, Images) else 'records'}"
    return Problem(str(path), cause, "Check that this is where the data for this study is.")


def _under_two_labels(
    records: Records, pairs: Sequence[Pair], classes: Sequence[str]
) -> Iterator[Problem]:
    """Only certainty blocks: a near copy might differ in just the finding."""
    for first, second, likeness in pairs:
        ours, theirs = (classes[records.labels[i]] for i in (second, first))
        if ours == theirs:
            continue
        certain = likeness is Likeness.IDENTICAL
        yield Problem(
            records.ids[second],
            f"is {'the same image' if certain else 'almost the same image'} as "
            f"{records.ids[first]}, under two labels: {ours} and {theirs}",
            "Look at both, and remove the one whose label is wrong.",
            blocking=certain,
        )


def _absent_classes(records: Records, classes: Sequence[str]) -> Iterator[Problem]:
    for label in np.setdiff1d(np.arange(len(classes)), records.labels):
        fix = "None is needed if this site has no such patients: other sites supply the class."
        yield Problem(f"class {classes[label]}", "has no records here", fix, blocking=False)


def _joined(groups: Int64, twins: Int64) -> Int64:
    """Patients who share an image become one group."""
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    links = Links(len(firsts))
    for record in np.flatnonzero(twins != np.arange(len(twins))):
        links.join(int(group_of[record]), int(group_of[twins[record]]))
    return links.sets()[group_of]
