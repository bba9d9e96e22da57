"""Choosing the threshold between two classes, as a cut in the model's own log-odds."""

from collections.abc import Callable

import numpy as np

from fed_common.arrays import Float64
from fed_common.estimation.calibration import logit, sigmoid
from fed_common.estimation.histogram import Histogram

Line = tuple[float, float]
"""The scale and shift that calibrate the model."""

_STEP = 0.05
_BLUR = 0.3
"""In calibrated log-odds. It keeps the cut away from any one record, in the middle of a gap."""
_PULL = 4.0
"""How many records must gain by it, for the cut to move one unit of calibrated log-odds."""


def _for_f1(histogram: Histogram, line: Line, _: float) -> float:
    """The best F1, smoothed: on a few hundred records, its exact peak is mostly luck.

    If probabilities are calibrated, F1 peaks where they equal half of that peak (Lipton et al.
    2014). The cut starts there, and moves as far as the records clearly ask.
    """
    scale, shift = line
    scores, counts = histogram.ranked()
    records = counts.sum(axis=0)[::-1]
    expected = np.cumsum(records * sigmoid(scale * scores[::-1] + shift))
    peak = float(np.max(2 * expected / (expected[-1] + np.cumsum(records))))
    start = logit(max(peak / 2, 1e-9))

    reach = round(3 * _BLUR / _STEP)
    moves = np.arange(-80 - reach, 81 + reach) * _STEP
    kernel = np.exp(-((np.arange(-reach, reach + 1) * _STEP / _BLUR) ** 2) / 2)
    false, true = (
        np.convolve(side, kernel / kernel.sum(), "valid")
        for side in histogram.above((start + moves - shift) / scale)
    )
    moves = moves[reach:-reach]
    involved = counts[1].sum() + true + false
    gain = 2 * true / involved * involved[len(moves) // 2]
    best = np.argmax(gain - _PULL * (1 + histogram.noise**2) * moves**2)
    return float((start + moves[best] - shift) / scale)


def _for_rate(histogram: Histogram, line: Line, target: float, side: int) -> float:
    """The cut that gets `target` of one class right, and then the most of the other."""
    scale, _ = line
    scores, _ = histogram.ranked()
    ends = [scores[0] - 1 / scale, scores[-1] + 1 / scale]
    cuts = np.concatenate([(scores[1:] + scores[:-1]) / 2, ends])
    shares = histogram.above(cuts) / histogram.counts.sum(axis=1, keepdims=True)
    right: Float64 = np.stack([1 - shares[0], shares[1]]).round(9)
    kept = right[side] >= min(target, right[side].max())
    for each in (1 - side, side):
        kept &= right[each] == right[each][kept].max()
    return float(cuts[kept].min() + cuts[kept].max()) / 2


RULES: dict[str, Callable[[Histogram, Line, float], float]] = {
    "f1": _for_f1,
    "sensitivity": lambda histogram, line, target: _for_rate(histogram, line, target, side=1),
    "specificity": lambda histogram, line, target: _for_rate(histogram, line, target, side=0),
}
