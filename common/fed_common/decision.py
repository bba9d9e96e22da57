"""From a model's logits to calibrated probabilities and a class."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Float32, Float64, Int64
from fed_common.estimation.calibration import fit_line, fit_temperature, logit, sigmoid
from fed_common.estimation.threshold import RULES
from fed_common.study.schema import Study

if TYPE_CHECKING:
    from fed_common.scores import Scores


@dataclass(frozen=True)
class Decision:
    """Logits are multiplied by `scale`, and the last class's gains `shift`, before the softmax."""

    scale: float = 1.0
    shift: float = 0.0
    threshold: float | None = None
    """Of two classes, the second is predicted above this probability. None: the likeliest class."""

    def __post_init__(self) -> None:
        # It travels to sites as float32, and they must decide exactly as `predict` will.
        for name, value in asdict(self).items():
            if value is not None:
                object.__setattr__(self, name, float(np.float32(value)))
        threshold_fits = self.threshold is None or 0 < self.threshold < 1
        if not (0 < self.scale < np.inf and np.isfinite(self.shift) and threshold_fits):
            raise ValueError(f"{self} is out of range")

    @classmethod
    def plain(cls, study: Study) -> "Decision":
        """The model as it was trained: no calibration, and the likeliest class."""
        return cls(threshold=0.5 if len(study.data.classes) == 2 else None)

    @property
    def cut(self) -> float | None:
        """The threshold as the model's own log-odds, before calibration."""
        return None if self.threshold is None else (logit(self.threshold) - self.shift) / self.scale

    def _calibrated(self, logits: NDArray[Any]) -> Float64:
        calibrated = np.asarray(logits, dtype=np.float64) * self.scale
        calibrated[:, -1] += self.shift
        return calibrated

    def log_probabilities(self, logits: NDArray[Any]) -> Float64:
        calibrated = self._calibrated(logits)
        return np.asarray(calibrated - np.logaddexp.reduce(calibrated, axis=1, keepdims=True))

    def probabilities(self, logits: NDArray[Any]) -> Float64:
        return np.exp(self.log_probabilities(logits))

    def scores(self, logits: NDArray[Any]) -> Float64:
        """Each class's log-odds against the rest; of two, the second's above the threshold."""
        calibrated = self._calibrated(logits)
        if self.threshold is not None:
            return np.diff(calibrated, axis=1) - logit(self.threshold)
        rest = [
            np.logaddexp.reduce(np.delete(calibrated, label, axis=1), axis=1)
            for label in range(calibrated.shape[1])
        ]
        return np.asarray(calibrated - np.stack(rest, axis=1))

    def predict(self, logits: NDArray[Any]) -> Int64:
        if self.threshold is None:
            return np.asarray(self._calibrated(logits).argmax(axis=1), dtype=np.int64)
        return (self.scores(logits)[:, 0] > 0).astype(np.int64)

    def to_array(self) -> Float32:
        return np.array([self.scale, self.shift, self.threshold or 0], dtype=np.float32)

    @classmethod
    def from_array(cls, values: Float32) -> "Decision":
        scale, shift, threshold = map(float, values)
        return cls(scale, shift, threshold or None)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Decision":
        return cls(**json.loads(text))


def choose_decision(study: Study, scores: "Scores") -> Decision:
    """The calibration and threshold that the study asks for, from validation scores."""
    evidence = study.evidence
    if len(study.data.classes) > 2:
        return Decision(fit_temperature(scores.histograms) if evidence.calibrate else 1.0)
    (histogram,) = scores.histograms
    if histogram.counts.sum(axis=1).min() <= 2 * scores.noise:  # A class is missing: no evidence.
        fixed = evidence.target if evidence.threshold == "probability" else None
        return Decision(threshold=fixed or 0.5)
    fitted = fit_line(histogram)
    scale, shift = fitted if evidence.calibrate else (1.0, 0.0)
    if evidence.threshold == "probability":
        return Decision(scale, shift, evidence.target)
    cut = RULES[evidence.threshold](histogram, fitted, evidence.target or 0)
    # float32 holds no probability nearer to 1 than this.
    return Decision(scale, shift, float(sigmoid(np.clip(scale * cut + shift, -80, 16))))
