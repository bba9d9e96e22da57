"""What a made-up cohort's records hold, for each kind of data."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fed_common.arrays import Float64, Int64
from fed_common.study.data import Connectome, Events, Images, Table
from fed_common.study.spelling import column_key
from fed_lab.sample import phantoms
from fed_lab.sample.canvas import Canvas, Phantom
from fed_lab.sample.cohort import Cohort, Columns, class_effects, draw_levels, spell

_HEALTHY = {"notumor", "notumour", "normal", "nodr", "healthy", "control", "none", "negative"}
_ANATOMY = {
    phantoms.chest: ("pneumonia", "tuberculosis", "covid"),
    phantoms.retina: ("proliferat", "nodr", "retinopathy"),
}
_MISSING_SHARE = 0.02
_MEASUREMENTS = 6
_NETWORKS = 7
_TIME_POINTS = 120


def draw_phantom(spec: Images, label: int, random: np.random.Generator) -> Phantom:
    """The names of the classes choose the anatomy: a head, unless they name another's disease."""
    names = ["".join(filter(str.isalnum, name.lower())) for name in spec.classes]
    anatomy: Callable[[Canvas, int], Phantom] = next(
        (draw for draw, words in _ANATOMY.items() if any(w in " ".join(names) for w in words)),
        phantoms.head,
    )
    healthy = next((place for place, name in enumerate(names) if name in _HEALTHY), 0)
    finding = 0 if label == healthy else label + (label < healthy)
    if finding and len(names) == 2:
        finding = int(random.integers(1, 4))
    return anatomy(Canvas(min(max(spec.size, 96), 320), random), finding)


def write_images(
    spec: Images, cohort: Cohort, folders: Sequence[Path], random: np.random.Generator
) -> None:
    for folder in folders:
        folder.mkdir()
    for name, label in zip(cohort.ids, cohort.labels.tolist(), strict=True):
        pixels = draw_phantom(spec, label, random).pixels
        Image.fromarray(pixels).save(folders[label] / f"{name}.png", compress_level=1)


def table_features(spec: Table, cohort: Cohort, random: np.random.Generator) -> Columns:
    levels = draw_levels(spec, cohort, random).T
    columns = {}
    for (name, feature), own in zip(spec.features.items(), levels, strict=True):
        columns[name] = spell(feature, own)
        if feature.range:
            for row in np.flatnonzero(random.random(len(cohort)) < _MISSING_SHARE):
                columns[name][row] = ""
    return columns


def event_rows(
    spec: Events, cohort: Cohort, random: np.random.Generator
) -> Iterator[tuple[str, str, str, str]]:
    """Record, time, variable and value, for stays of unequal length."""
    levels = draw_levels(spec, cohort, random).T
    lengths = random.integers((spec.steps + 1) // 2, spec.steps + 1, len(cohort))
    subgroups = set(map(column_key, spec.subgroups))
    for (name, feature), own in zip(spec.features.items(), levels, strict=True):
        records, steps = np.arange(len(cohort)), np.zeros(len(cohort), np.int64)
        if feature.range and column_key(name) not in subgroups:
            records = np.repeat(records, 1 + random.poisson(_MEASUREMENTS - 1, len(cohort)))
            steps = random.integers(lengths[records])
            # A patient's state shows more clearly as the stay goes on.
            own = own[records] * (0.5 + steps / spec.steps) + 0.3 * random.normal(size=len(steps))
        for record, step, value in zip(records, steps, spell(feature, own), strict=True):
            yield cohort.ids[record], f"{(step + 0.5) * spec.step:.10g}", name, value


def write_series(
    spec: Connectome, cohort: Cohort, folder: Path, random: np.random.Generator
) -> None:
    """Regions follow a few networks, and a class changes how strongly the networks couple."""
    folder.mkdir()
    effects = class_effects(len(spec.classes), _NETWORKS**2).reshape(-1, _NETWORKS, _NETWORKS)
    network_of = np.arange(spec.regions) * _NETWORKS // spec.regions
    for name, label in zip(cohort.ids, cohort.labels, strict=True):
        coupling = np.eye(_NETWORKS) + 0.15 * (
            2 * effects[label] + random.normal(size=effects[0].shape)
        )
        np.save(folder / f"{name}.npy", _series(coupling, network_of, random).astype(np.float32))


def _series(coupling: Float64, network_of: Int64, random: np.random.Generator) -> Float64:
    points = _TIME_POINTS + (len(network_of) == _TIME_POINTS)  # A square would be ambiguous.
    networks = random.standard_normal((points, _NETWORKS)) @ coupling
    return networks[:, network_of] + random.standard_normal((points, len(network_of)))


def write_table(path: Path, header: Iterable[str], rows: Iterable[Sequence[str]]) -> None:
    # Not escaped for spreadsheets, as results are: the readers must find a category "-1" as it is.
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
