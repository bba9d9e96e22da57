"""A data folder for any study, made from its `data` section alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from fed_client.data.site_file import data_folder
from fed_common.errors import FedwardError
from fed_common.study.data import Connectome, Data, Events, Images, Table
from fed_common.study.spelling import column_key
from fed_lab.sample import inputs
from fed_lab.sample.cohort import Columns, describe, draw_cohort, is_schizophrenia

MAX_RECORDS = 1_000_000
_MARK = "# Synthetic data from `fed-lab sample`. No record here is of a real patient.\n"
_BREAST_CANCER = (
    "Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian (CC BY 4.0), "
    "as scikit-learn embeds it"
)


@dataclass(frozen=True)
class Sample:
    records: int
    source: str
    split: str = "iid"
    """How the records fall into sites, unless the user says otherwise."""


def write_sample(
    spec: Data,
    folder: Path,
    *,
    seed: int = 0,
    records: int | None = None,
    site_columns: Sequence[str] = (),
) -> Sample:
    """Fill a new or empty folder. Each of `site_columns` names a made-up hospital."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise FedwardError(
            f"{folder} is not an empty folder, and made-up records must never mix with others.",
            "Give a new folder to --out.",
        )
    if records is not None and not len(spec.classes) <= records <= MAX_RECORDS:
        raise FedwardError(
            f"A sample cannot have {records:,} records.",
            f"Ask for {len(spec.classes)} to {MAX_RECORDS:,}.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    if records is None and isinstance(spec, Table) and (real := _breast_cancer(spec)):
        _write_columns(folder / "breast-cancer.csv", real)
        (folder / "data.yaml").write_text(f"# {_BREAST_CANCER}.\n", encoding="utf-8")
        return Sample(len(real[spec.label_column]), _BREAST_CANCER)
    count = _write_synthetic(spec, folder, seed, records, site_columns or ["site"])
    published_sites = records is None and is_schizophrenia(spec)
    return Sample(count, "synthetic data", "by:site" if published_sites else "iid")


def is_synthetic(path: Path) -> bool:
    marked = data_folder(path) / "data.yaml"
    return marked.is_file() and marked.read_bytes().startswith(_MARK.strip().encode())


def _write_synthetic(
    spec: Data, folder: Path, seed: int, records: int | None, site_columns: Sequence[str]
) -> int:
    random = np.random.default_rng(seed)
    cohort = draw_cohort(spec, records, seed, random)
    # A class's name may be unfit for a folder's.
    spellings = [
        name if re.fullmatch(r"\w[\w -]{0,60}", name) else f"class-{place + 1}"
        for place, name in enumerate(spec.classes)
    ]
    site_file: dict[str, object] = {
        "label": {"map": dict(zip(spellings, spec.classes, strict=True))}
    }
    # Written first, so that even half a sample says what it is.
    id_column = spec.id or "record"
    patient_column = (spec.patient and spec.patient.column) or id_column
    if spec.patient and not spec.patient.column:
        site_file["patient"] = {"column": patient_column}
    text = _MARK + yaml.safe_dump(site_file, allow_unicode=True)
    (folder / "data.yaml").write_text(text, encoding="utf-8")
    columns = {id_column: cohort.ids, patient_column: cohort.ids}
    columns |= describe(spec, cohort, site_columns, random)
    columns[spec.label_column] = [spellings[label] for label in cohort.labels]
    match spec:
        case Images():
            inputs.write_images(spec, cohort, [folder / name for name in spellings], random)
        case Table():
            columns |= inputs.table_features(spec, cohort, random)
        case Events():
            header = id_column, spec.time, spec.variable, spec.value
            (folder / "events").mkdir()
            rows = inputs.event_rows(spec, cohort, random)
            inputs.write_table(folder / "events" / "synthetic.csv", header, rows)
        case Connectome():
            inputs.write_series(spec, cohort, folder / "series", random)
    _write_columns(folder / ("synthetic.csv" if isinstance(spec, Table) else "labels.csv"), columns)
    return len(cohort)


def _write_columns(path: Path, columns: Columns) -> None:
    inputs.write_table(path, columns, zip(*columns.values(), strict=True))


def _breast_cancer(spec: Table) -> Columns | None:
    """scikit-learn's table, for a study that asks for nothing but its classes and features."""
    if {name.lower() for name in spec.classes} != {"benign", "malignant"}:
        return None
    from sklearn.datasets import load_breast_cancer

    table = load_breast_cancer()
    columns = {
        str(name): [f"{value:.10g}" for value in values]
        for name, values in zip(table.feature_names, table.data.T, strict=True)
    }
    if not set(map(column_key, spec.features)) <= set(map(column_key, columns)):
        return None
    return {spec.label_column: table.target_names[table.target].tolist(), **columns}
