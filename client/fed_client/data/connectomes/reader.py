"""The reader of connectomes: a file of regional time series, or their matrix, is a record."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fed_client.data.connectomes.matrix_file import MATRIX_SUFFIXES, read_matrix
from fed_client.data.file_labels import find_labels
from fed_client.data.label_table import find_label_tables
from fed_client.data.labels import label_records
from fed_client.data.listing import list_files, with_suffix
from fed_client.data.problems import Problem, Survey, some_names
from fed_client.data.site_file import SiteFile
from fed_client.data.sizes import empty_inputs
from fed_common.arrays import Float64
from fed_common.errors import FedwardError
from fed_common.progress import Progress, unwatched
from fed_common.study.data import Connectome

MIN_TIME_POINTS = 10

_ROUNDING = 1e-3  # Matrices are often saved with few digits.
_NOTES = {
    "flat": (
        "a region is constant or empty, so its correlations count as 0",
        "None is needed, unless many are: then check the atlas's alignment.",
    ),
    "censored": ("time points with no value are left out", "None is needed if they were censored."),
    "turned": (
        "read with one region in each row",
        "If that is right, write `regions_in: rows` in data.yaml.",
    ),
}


def read_connectomes(
    spec: Connectome,
    path: Path,
    site: SiteFile,
    *,
    labelled: bool = True,
    columns: Sequence[str] = (),
    progress: Progress = unwatched,
) -> Survey:
    listing = list_files(path, site)
    problems = list(listing.problems)
    names, tables = listing.names, []
    if path.is_dir() or labelled:
        tables = find_label_tables(spec, listing.root, site, labelled=labelled)
    if path.is_dir():
        names = [name for name in names if name not in tables]
        names = names if site.files else with_suffix(names, MATRIX_SUFFIXES, problems)
    tables = tables if labelled or columns else []
    found = find_labels(spec, listing.root, site, names, tables, problems, labelled, columns, None)
    records = label_records(spec, site, found, columns, problems)

    inputs = empty_inputs(len(records.ids), spec.input_shape[0])
    pairs = np.triu_indices(spec.regions, 1)
    usable = np.ones(len(inputs), bool)
    noted = defaultdict(list)
    for place, name in enumerate(records.ids):
        progress(place / len(inputs))
        notes: set[str] = set()
        try:
            matrix = read_matrix(listing.root / name, site, spec.regions)
            matrix = _correlations(matrix, spec.regions, site, notes)
        except FedwardError as error:
            problems.append(Problem(name, error.cause, error.hint))
            usable[place] = False
            continue
        inputs[place] = (matrix if spec.measure == "pearson" else _logarithm(matrix))[pairs]
        for note in notes:
            noted[note].append(place)
    for note, places in sorted(noted.items()):
        where = some_names(records.ids, np.array(places))
        problems.append(Problem(where, *_NOTES[note], blocking=False))
    return records.survey(inputs, usable)


def _correlations(matrix: Float64, regions: int, site: SiteFile, notes: set[str]) -> Float64:
    rows, columns = matrix.shape
    if rows == columns == regions:
        if (whole := _symmetric(matrix)) is not None:
            return _ready(whole, site, notes)
        if site.regions_in is None:
            raise FedwardError(
                f"{rows} × {columns} numbers, but not a symmetric matrix",
                "If it is a time series, write `regions_in: columns` or `rows` in data.yaml.",
            )
    if columns == regions and site.regions_in != "rows":
        return _pearson(matrix, notes)
    if rows == regions and site.regions_in != "columns":
        notes |= set() if site.regions_in else {"turned"}
        return _pearson(matrix.T, notes)
    raise FedwardError(
        f"{rows} rows of {columns} numbers, but the study's atlas has {regions} regions",
        "Extract the series with the study's atlas, or list the file under exclude in data.yaml.",
    )


def _pearson(series: Float64, notes: set[str]) -> Float64:
    known = ~np.isnan(series)
    if not known.any(axis=1).all():
        notes.add("censored")
        series = series[known.any(axis=1)]
    series = np.where(known.any(axis=0), series, 0)
    if not (np.abs(series) < 1e100).all():
        region = np.argwhere(~(np.abs(series) < 1e100))[0, 1] + 1
        raise FedwardError(
            f"region {region} has a missing or infinite value",
            "Fill it in, or empty that time point in every region.",
        )
    if len(series) < MIN_TIME_POINTS:
        raise FedwardError(
            f"{len(series)} time points, and a correlation needs at least {MIN_TIME_POINTS}",
            "Export the whole scan, or list the file under exclude in data.yaml.",
        )
    flat = np.ptp(series, axis=0) == 0
    _note_flat(int(flat.sum()), len(flat), notes)
    centred = np.where(flat, 0, series - series.mean(axis=0))
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    return np.asarray((unit.T @ unit).clip(-1, 1))


def _logarithm(correlations: Float64) -> Float64:
    """log((R + I) / 2). The I keeps it finite for short scans, and its entries within ±log 2."""
    np.fill_diagonal(correlations, 1)
    sizes, axes = np.linalg.eigh(correlations)
    # A matrix that was rounded or thresholded is not quite a correlation matrix any more.
    return np.asarray(((axes * np.log((sizes.clip(0) + 1) / 2)) @ axes.T).clip(-1, 1))


def _symmetric(matrix: Float64) -> Float64 | None:
    """The whole of a symmetric matrix, of which one triangle may have been left empty."""
    if np.allclose(matrix, matrix.T, rtol=0, atol=_ROUNDING, equal_nan=True):
        return matrix
    for half in (matrix, matrix.T):
        if not np.nan_to_num(np.tril(half, -1)).any():
            return np.triu(half) + np.triu(half, 1).T
    return None


def _ready(matrix: Float64, site: SiteFile, notes: set[str]) -> Float64:
    diagonal = np.nan_to_num(np.diag(matrix))
    matrix = np.where(np.eye(len(matrix), dtype=bool), 0, matrix)
    if site.matrices == "fisher-z":
        matrix = np.tanh(matrix)
    elif (np.abs(matrix) > 1 + _ROUNDING).any() or not (
        np.minimum(np.abs(diagonal), np.abs(diagonal - 1)) <= _ROUNDING
    ).all():
        raise FedwardError(
            "not correlations: a value is beyond ±1, or the diagonal is neither 1 nor 0",
            "For Fisher's z, write `matrices: fisher-z` in data.yaml; or export Pearson's r.",
        )
    flat = np.count_nonzero(np.nan_to_num(matrix), axis=0) == 0
    if np.isnan(matrix[np.ix_(~flat, ~flat)]).any():
        raise FedwardError("a correlation is missing", "Export the whole matrix.")
    _note_flat(int(flat.sum()), len(flat), notes)
    return np.asarray(np.nan_to_num(matrix).clip(-1, 1))


def _note_flat(flat: int, regions: int, notes: set[str]) -> None:
    if flat > regions - 2:
        raise FedwardError("every region is constant or empty", "Extract the series again.")
    if flat:
        notes.add("flat")
