"""How a model did on some records, as one vector that sites can sum."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fed_common import metrics
from fed_common.arrays import Float64, Int64
from fed_common.decision import Decision
from fed_common.estimation.denoise import nearest_counts, plausible_counts
from fed_common.estimation.design_effect import design_effect, patient_moments
from fed_common.estimation.histogram import Axis, Histogram
from fed_common.outcome import Metrics
from fed_common.study.schema import Study

UNKNOWN_LEVEL = "not recorded"
# More bins would each bring their noise, and fewer would blur the ranks.
_PRIVATE_AXIS = Axis(bins=14, knee=2.0, limit=4.5)


@dataclass(frozen=True)
class Scores:
    confusion: Float64
    """True classes × predicted classes."""
    histograms: tuple[Histogram, ...] = ()
    """With two classes the second one's, with zero at the threshold. With more, one per class."""
    noise: float = 0.0
    """The standard deviation of the noise in each cell of `confusion`."""
    losses: Metrics = field(default_factory=dict)
    patients: float | None = None
    design_effect: float = 1.0
    """How many records are worth one independent record, as a patient's records err together."""
    subgroups: dict[str, dict[str, "Scores"]] = field(default_factory=dict)

    @property
    def records(self) -> float:
        return float(self.confusion.sum())

    def at(self, decision: Decision) -> "Scores":
        """Validation scores, which sites tally before there is a threshold, at this one."""
        if decision.cut is None:
            return self
        histogram, cut = self.histograms[0], np.array([decision.cut])
        above = histogram.above(cut)[:, 0]
        below = np.maximum(histogram.counts.sum(axis=1) - above, 0)
        bins_crossed = abs(histogram.axis.place(cut)[0] - histogram.axis.bins / 2)
        noise = (self.noise**2 + bins_crossed * histogram.noise**2) ** 0.5
        return replace(self, confusion=np.stack([below, above], axis=1), noise=noise)

    def summary(self, decision: Decision | None = None) -> Metrics:
        """Every overall metric. Only validation scores take a `decision`: see `at`."""
        figures = metrics.overall((self.at(decision) if decision else self).confusion)
        figures |= {name: metrics.mean_defined(each) for name, each in self.areas().items()}
        figures["composite"] = metrics.composite(figures["auroc"], figures["mcc"])
        defined = {name: None if np.isnan(x) else float(x) for name, x in figures.items()}
        return {"records": round(self.records), **defined, **self.losses}

    def areas(self) -> metrics.Figures:
        """The areas under each histogram's curves."""
        return {
            "auroc": np.array([each.auroc() for each in self.histograms]),
            "average_precision": np.array([each.average_precision() for each in self.histograms]),
        }

    @property
    def f1_deviation(self) -> float:
        """The standard deviation that privacy noise gives F1."""
        if not self.noise:
            return 0.0
        shaken = np.random.default_rng(0).normal(
            self.confusion, self.noise, (400, *self.confusion.shape)
        )
        return float(np.nan_to_num(metrics.overall(np.maximum(shaken, 0))["f1"]).std())


class ScoreSheet:
    """The layout of a validation or test vector: named blocks, one after another."""

    sensitivity = 1.0
    """Under DP each record adds to one cell of each table, and the tables' weights have norm 1."""

    def __init__(self, study: Study, *, test: bool, private: bool) -> None:
        self._private = private
        self._plain = Decision.plain(study)
        self._classes = classes = len(study.data.classes)
        self._curves = [1] if classes == 2 else list(range(classes))
        groups = study.data.subgroups if test else {}
        self._levels = {name: (*group.levels, UNKNOWN_LEVEL) for name, group in groups.items()}
        self._axis = _PRIVATE_AXIS if private else self._fine_axis(8192 if test else 1024)
        self._level_axis = self._fine_axis(256)
        curves, levels = len(self._curves), sum(map(len, self._levels.values()))
        self._shapes = {
            "confusion": (classes, classes),
            "histograms": (curves, 1 if private else 3, 2, self._axis.bins),
            "level_confusion": (levels, classes, classes),
        }
        self._weights: dict[str, float] = {}
        if private:
            share = 0.4 if groups else 0.5
            self._weights = {
                "confusion": share**0.5,
                "histograms": (share / curves) ** 0.5,
                "level_confusion": (0.2 / max(len(groups), 1)) ** 0.5,
            }
        else:
            self._shapes["level_histograms"] = (levels, curves, 3, 2, self._level_axis.bins)
            self._shapes |= {"losses": (4,), "patients": (4 if test else 0,)}
        self.size = sum(map(prod, self._shapes.values()))

    def _fine_axis(self, bins: int) -> Axis:
        """Many classes share the bins of eight, so that the vector stays small."""
        return Axis(2 * (bins * 4 // max(len(self._curves), 8)), knee=0.25, limit=1e5)

    def _blocks(self, vector: Float64) -> dict[str, Float64]:
        ends = np.cumsum([prod(shape) for shape in self._shapes.values()])
        pieces = zip(self._shapes.items(), np.split(vector, ends[:-1]), strict=True)
        return {name: piece.reshape(shape) for (name, shape), piece in pieces}

    def tally(
        self,
        logits: NDArray[Any],
        labels: Int64,
        subgroups: Int64,
        weights: NDArray[Any] | None = None,
        decision: Decision | None = None,
        training_loss: tuple[float, float] | None = None,
        patients: Sequence[str] | None = None,
    ) -> Float64:
        """A site's vector. Logits that are not finite make it NaN; under DP they count as zero."""
        finite = np.isfinite(logits).all(axis=1)
        if not (self._private or finite.all()):
            return np.full(self.size, np.nan)
        logits = np.where(finite[:, None], logits, 0)
        counted = finite * np.asarray(1 if weights is None else weights, dtype=np.float64)
        decision = decision or self._plain
        predicted, scores = decision.predict(logits), decision.scores(logits)

        def histograms(axis: Axis, rows: NDArray[np.bool_]) -> Float64:
            tallies = [
                axis.tally(scores[rows, curve], 1.0 * (labels[rows] == label), counted[rows])
                for curve, label in enumerate(self._curves)
            ]
            return np.stack(tallies)[:, : 1 if self._private else 3]

        vector = np.zeros(self.size)
        blocks = self._blocks(vector)
        np.add.at(blocks["confusion"], (labels, predicted), counted)
        blocks["histograms"][:] = histograms(self._axis, finite)
        members = (
            subgroups[:, column] % len(levels) == level  # An unknown level, -1, is the last.
            for column, levels in enumerate(self._levels.values())
            for level in range(len(levels))
        )
        for at, rows in enumerate(members):
            np.add.at(blocks["level_confusion"][at], (labels[rows], predicted[rows]), counted[rows])
            if not self._private:
                blocks["level_histograms"][at] = histograms(self._level_axis, rows)
        for name, weight in self._weights.items():
            blocks[name] *= weight
        if not self._private:
            logs, truth = decision.log_probabilities(logits), np.eye(self._classes)[labels]
            brier = ((np.exp(logs) - truth)[:, self._curves] ** 2).sum(axis=1)
            loss = -(logs * truth).sum(axis=1)
            blocks["losses"][:] = counted @ loss, counted @ brier, *(training_loss or (0, 0))
            if blocks["patients"].size:
                blocks["patients"][:] = patient_moments(predicted != labels, patients)
        return vector

    def read(self, vector: Float64, noise: float = 0.0) -> Scores:
        """The scores in one site's vector or a sum. `noise` is the deviation of each entry."""
        blocks = self._blocks(np.asarray(vector, dtype=np.float64))
        if self._private:
            whole, levels = self._read_noised(blocks, noise)
        else:
            whole, levels = self._read_exact(blocks)
        each = iter(levels)
        subgroups = {name: {x: next(each) for x in names} for name, names in self._levels.items()}
        return replace(whole, subgroups=subgroups)

    def _read_exact(self, blocks: dict[str, Float64]) -> tuple[Scores, list[Scores]]:
        confusion = blocks["confusion"]
        loss, brier, training_loss, trained = map(float, blocks["losses"])
        records = float(confusion.sum())
        losses = {
            "loss": loss / records if records else None,
            "brier": brier / records if records else None,
            "training_loss": training_loss / trained if trained else None,
        }
        patients, effect = None, 1.0
        if blocks["patients"].size:
            patients, effect = blocks["patients"][0], design_effect(blocks["patients"], confusion)

        def scores(table: Float64, axis: Axis, tallies: Float64) -> Scores:
            histograms = tuple(Histogram.exact(axis, tally) for tally in tallies)
            return Scores(table, histograms, design_effect=effect)

        levels = zip(blocks["level_confusion"], blocks["level_histograms"], strict=True)
        whole = scores(confusion, self._axis, blocks["histograms"])
        return (
            replace(whole, losses=losses, patients=patients),
            [scores(table, self._level_axis, tallies) for table, tallies in levels],
        )

    def _read_noised(self, blocks: dict[str, Float64], noise: float) -> tuple[Scores, list[Scores]]:
        tables = {name: blocks[name] / weight for name, weight in self._weights.items()}
        noises = {name: noise / weight for name, weight in self._weights.items()}
        noised, bin_noise = tables["histograms"][:, 0], noises["histograms"]
        confusion, counts = plausible_counts(tables["confusion"], noised, bin_noise)
        histograms = [
            Histogram.coarse(self._axis, *pair, bin_noise)
            for pair in zip(counts, noised, strict=True)
        ]
        levels = [
            Scores(nearest_counts(table, table.sum()), noise=noises["level_confusion"])
            for table in tables["level_confusion"]
        ]
        losses: Metrics = dict.fromkeys(("loss", "brier", "training_loss"))
        return Scores(confusion, tuple(histograms), noises["confusion"], losses), levels
