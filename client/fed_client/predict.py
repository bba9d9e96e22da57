"""Applying a finished model to new records, with the readers and arithmetic of its test."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from fed_client.data.problems import problem_lines
from fed_client.data.records import Records
from fed_client.data.survey import survey
from fed_client.training.runner import Runner
from fed_common.arrays import Float64
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.models.file import read_model
from fed_common.progress import Progress, unwatched
from fed_common.spreadsheet import write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

_SHARE_OF_READING = 0.3


@dataclass(frozen=True)
class Predictions:
    """One entry per record, in the input's order."""

    classes: tuple[str, ...]
    records: list[str]
    """A file's path below the input, or a table's id or place among its data rows."""
    predictions: list[str]
    probabilities: Float64
    """Records × classes."""

    def __len__(self) -> int:
        return len(self.records)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        header, rows = self._table()
        rounded = ([f"{x:.6g}" if isinstance(x, float) else x for x in row] for row in rows)
        write_csv(Path(path), header, rounded)

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        header, rows = self._table()
        return DataFrame(rows, columns=header)

    def _table(self) -> tuple[list[str], list[list[object]]]:
        header = ["record", "prediction", *(f"p_{name}" for name in self.classes)]
        rows = zip(self.records, self.predictions, self.probabilities.tolist(), strict=True)
        return header, [[record, predicted, *chances] for record, predicted, chances in rows]


class Model:
    """A model file, ready to predict."""

    def __init__(self, path: Path) -> None:
        saved = read_model(path)
        self.study = saved.study
        self.decision = saved.decision or Decision.plain(saved.study)
        self.runner = Runner(saved.study)
        stored, built = saved.weights.layout.tensors, self.runner.layout.tensors
        if [(t.name, t.shape) for t in stored] != [(t.name, t.shape) for t in built]:
            raise FedwardError(
                f"The tensors in {path} do not fit this machine's {self.study.model.name}.",
                "Install the version of timm, or of the plug-in, with which it was trained.",
            )
        self.runner.load(saved.weights.flat)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.study.data.classes

    def predict(
        self, data: "str | os.PathLike[str] | DataFrame", progress: Progress = unwatched
    ) -> Predictions:
        """Predict for a file, a folder or a pandas table. Labels are not needed.

        If any record cannot be read, the FedwardError lists them all and nothing is predicted.
        """
        with TemporaryDirectory(prefix="fedward-") as folder:
            if isinstance(data, str | os.PathLike):
                path = Path(data)
            elif (empty := np.flatnonzero(data.isna().all(axis=1))).size:
                # A file's empty rows are no records, so later predictions would slip by one.
                raise FedwardError(
                    f"Row {data.index[empty[0]]} of the table holds no values.",
                    "Drop such rows first, with dropna(how='all').",
                )
            else:
                path = Path(folder, "table.csv")
                data.to_csv(path, index=False)
            records = self.read(
                path, Path(folder, "cache"), lambda done: progress(done * _SHARE_OF_READING)
            )
            return self.predict_records(
                records, lambda done: progress(1 - (1 - done) * (1 - _SHARE_OF_READING))
            )

    def read(self, path: Path, cache: Path, progress: Progress = unwatched) -> Records:
        """The records at `path`, which last as long as `cache`. What is left out is logged."""
        found = survey(self.study.data, path, cache, labelled=False, progress=progress)
        records = found.require_clean()
        for line in problem_lines(found.problems):
            log.warning("%s", line)
        for reason, count in found.ignored.items():
            log.warning("Left out %d: %s", count, reason)
        return records

    def predict_records(self, records: Records, progress: Progress = unwatched) -> Predictions:
        logits = self.runner.logits(records, progress, once=True)
        if not np.isfinite(logits).all():
            raise FedwardError(
                "The model gives NaN or infinity for some records.",
                "Its file may be damaged: copy the study's model.safetensors again.",
            )
        return Predictions(
            self.classes,
            records.ids,
            [self.classes[label] for label in self.decision.predict(logits)],
            self.decision.probabilities(logits),
        )
