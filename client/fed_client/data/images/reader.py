"""A folder of images, or one image, as records."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fed_client.data.file_labels import label_files
from fed_client.data.images.cache import Entry, cached_views
from fed_client.data.images.scan import LEAVE_OUT
from fed_client.data.images.sources import Source, find_sources, quiet_decoders
from fed_client.data.label_table import find_label_tables
from fed_client.data.labels import Labelled
from fed_client.data.listing import list_files
from fed_client.data.problems import NO_FIX, Problem, Survey
from fed_client.data.records import Records
from fed_client.data.shortcuts import trait_shortcuts
from fed_client.data.site_file import SiteFile
from fed_common.progress import Progress
from fed_common.study.data import Images

_SHARE_OF_FINDING = 0.1


def read_images(
    spec: Images,
    path: Path,
    site: SiteFile,
    *,
    cache: Path,
    labelled: bool,
    columns: Sequence[str],
    progress: Progress,
) -> Survey:
    listing = list_files(path, site)
    tables = find_label_tables(spec, listing.root, site) if labelled or columns else []

    def label(files: list[tuple[str, Source]]) -> Labelled:
        names, patients = [name for name, _ in files], [source.patient for _, source in files]
        return label_files(
            spec,
            listing.root,
            site,
            names,
            labelled=labelled,
            columns=columns,
            patients=patients,
            tables=tables,
        )

    with quiet_decoders():
        sources, problems = find_sources(
            listing.root,
            [name for name in listing.names if name not in tables],
            lambda done: progress(done * _SHARE_OF_FINDING),
        )
        known = label([(source.files[0], source) for source in sources])
        wanted = [sources[index] for index in known.kept]
        inputs, outcomes = cached_views(
            listing.root,
            wanted,
            spec,
            cache,
            lambda done: progress(_SHARE_OF_FINDING + done * (1 - _SHARE_OF_FINDING)),
        )
    if labelled and any(len(source.files) > 1 for source in sources):
        files = [(name, source) for source in sources for name in source.files]
        each_file = label(files)
        problems += [*each_file.problems, *_mixed_series(files, each_file)]
    else:
        problems += known.problems
    problems += [outcome for outcome in outcomes if isinstance(outcome, Problem)]

    read = np.flatnonzero([isinstance(outcome, Entry) for outcome in outcomes])
    entries = [outcome for outcome in outcomes if isinstance(outcome, Entry)]
    records = Records(
        ids=[wanted[index].name for index in read],
        labels=known.labels[read],
        patients=[known.patients[index] for index in read],
        groups=known.groups[read],
        subgroups=known.subgroups[read],
        inputs=inputs,
        first_view=np.array([entry.first_view for entry in entries], np.int64),
        view_counts=np.array([entry.view_count for entry in entries], np.int64),
        columns={name: [cells[i] for i in read] for name, cells in known.columns.items()},
    )
    problems += _notes(records.ids, entries)
    if labelled:
        problems += trait_shortcuts([e.traits for e in entries], records.labels, spec.classes)
    return Survey(records, [*listing.problems, *problems], known.ignored)


def _mixed_series(files: list[tuple[str, Source]], known: Labelled) -> Iterator[Problem]:
    """A series takes its first file's label, which must therefore be that of every file."""
    labels = np.full(len(files), -1)
    labels[known.kept] = known.labels
    seen: dict[str, set[int]] = {}
    for (_, source), label in zip(files, labels.tolist(), strict=True):
        seen.setdefault(source.name, set()).add(label)
    fix = f"A series is one record: give all its slices one label, or {LEAVE_OUT}."
    for name, found in seen.items():
        if len(found) > 1:
            yield Problem(name, "is a series whose slices do not all have the same label", fix)


def _notes(names: list[str], entries: list[Entry]) -> Iterator[Problem]:
    """One warning for each thing worth knowing, however many records it is true of."""
    noted: dict[str, list[str]] = {}
    for name, entry in zip(names, entries, strict=True):
        for note in entry.notes:
            noted.setdefault(note, []).append(name)
    for note, (first, *others) in noted.items():
        more = f" (like {len(others):,} more)" if others else ""
        yield Problem(first + more, note, NO_FIX, blocking=False)
