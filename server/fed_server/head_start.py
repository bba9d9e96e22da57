"""The head start: a classifier on frozen features, solved from sums as if the data were pooled."""

import math

import numpy as np

from fed_common.arrays import Float32, Float64
from fed_common.errors import FedwardError
from fed_common.models.layout import Layout
from fed_common.study import head_start
from fed_common.study.combinations import MAX_HEAD_START_FEATURES
from fed_common.study.exchange import Ask, Summed
from fed_common.study.plan import noise_of
from fed_common.study.quantities import QUANTITIES
from fed_common.study.schema import Study
from fed_common.study.statistics import Cohort
from fed_server.ridge import Ridge

# Under DP: the penalty, as a share of the largest eigenvalue that noise alone gives, and the
# temperature. A backbone's features vary together, so a few directions stand far above the
# noise. A table's do not, and a small penalty would fit the noise.
_PRIVATE_IMAGES, _PRIVATE_OTHERS = (0.15, 0.15), (1.0, 0.25)
_SPREAD_PER_DEVIATION = math.sqrt(math.pi / 2)  # sd over mean absolute deviation, if normal


def noise_in(study: Study, name: str, summed: Summed) -> float:
    """The standard deviation of the noise in each entry of a sum."""
    return noise_of(study, name) * math.sqrt(len(summed.sites))


def refuse_too_wide(layout: Layout) -> None:
    if (width := head_start.feature_count(layout)) > MAX_HEAD_START_FEATURES:
        raise FedwardError(
            f"The model has {width:,} features, and a head start takes at most "
            f"{MAX_HEAD_START_FEATURES:,}.",
            "Set head_start: false, or choose a narrower model.",
        )


def start_head(study: Study, layout: Layout, model: Float32, cohort: Cohort, ask: Ask) -> Float32:
    """A copy of `model` with its feature scaler and classifier set."""
    solve = _noised_head if study.private else _exact_head
    model, head = solve(study, layout, model, cohort, ask)
    head[-1] += _log_prior(study, cohort)
    model = model.copy()
    tensors = layout.views(model)
    if len(tensors["classifier.bias"]) == 1:  # One sigmoid output: the second class's log-odds.
        head = head[:, 1:] - head[:, :1]
    tensors["classifier.weight"][:], tensors["classifier.bias"][:] = head[:-1].T, head[-1]
    return model


def _exact_head(
    study: Study, layout: Layout, model: Float32, cohort: Cohort, ask: Ask
) -> tuple[Float32, Float64]:
    summed = ask("head_start", model=model)
    rounding = len(summed.sites) * 2.0 ** -QUANTITIES["head_start"].fraction_bits
    ridge = Ridge(summed.values, head_start.feature_count(layout))
    del summed  # It is half as large as the matrix.
    model = _with_scaler(layout, model, ridge.mean, ridge.standardise(rounding))
    heads = ridge.solve(head_start.penalties(study))
    del ridge

    temperatures = head_start.temperatures(study)
    prior = _log_prior(study, cohort)
    losses = ask(
        "head_choice",
        model=model,
        heads=heads.astype(np.float32).ravel(),
        prior=prior.astype(np.float32),
    ).values.reshape(len(heads), len(temperatures), -1)
    if not losses.any():  # No site has a validation record: take the middle of each grid.
        return model, heads[len(heads) // 2] / temperatures[len(temperatures) // 2]
    # Classes count as the prior says: by their records, or all alike.
    total = losses @ (np.exp(prior) / _shares(cohort))
    penalty, temperature = np.unravel_index(total.argmin(), total.shape)
    return model, heads[penalty] / temperatures[temperature]


def _noised_head(
    study: Study, layout: Layout, model: Float32, cohort: Cohort, ask: Ask
) -> tuple[Float32, Float64]:
    """Clipping keeps the most of features that are centred and of one size, so those come first."""
    width = head_start.feature_count(layout)
    patients = max(cohort.records["training"], 1.0)
    model = _with_scaler(layout, model, np.zeros(width), np.ones(width))
    centre, _ = _moment(study, "feature_means", model, patients, ask)
    model = _with_scaler(layout, model, centre, np.ones(width))
    deviation, error = _moment(study, "feature_spreads", model, patients, ask)
    spread = _private_spread(deviation, error)
    model = _with_scaler(layout, model, centre, spread)

    summed = ask("head_start", model=model)
    ridge = Ridge(summed.values, width, head_start.PRIVATE_BIAS)
    noise, settings = noise_in(study, "head_start", summed), study.strategy.ridge
    share, temperature = _PRIVATE_IMAGES if study.data.kind == "images" else _PRIVATE_OTHERS
    largest_noise = noise * math.sqrt(2 * width) / ridge.records  # Wigner's semicircle ends here.
    # Sites shrank standardised features by √width, and so their covariance by width.
    penalty = settings.penalty / width if settings.penalty else share * largest_noise
    head = ridge.solve((penalty,), noise)[0]
    head[-1] -= ridge.mean @ head[:-1]
    head[:-1] /= math.sqrt(width)
    return model, head / (settings.temperature or temperature)


def _moment(
    study: Study, name: str, model: Float32, patients: float, ask: Ask
) -> tuple[Float64, float]:
    """A mean for each feature and its error, from summed directions and their typical size."""
    summed = ask(name, model=model)
    directions, hands = summed.values[:-2], summed.values[-2:]
    scale = head_start.read_dial(hands) * math.sqrt(len(directions)) / patients
    return directions * scale, noise_in(study, name, summed) * scale


def _private_spread(deviation: Float64, error: float) -> Float64:
    """Spreads that noise has not made small, scaled so that a typical record is just clipped."""
    deviation = np.maximum(deviation, 0)
    spread = np.maximum(deviation, 2 * error)
    size = _SPREAD_PER_DEVIATION * math.sqrt(np.mean((deviation / spread) ** 2))
    return spread * max(size, 0.5)


def _with_scaler(layout: Layout, model: Float32, mean: Float64, spread: Float64) -> Float32:
    model = model.copy()
    tensors = layout.views(model)
    tensors["feature_scaler.mean"][:], tensors["feature_scaler.std"][:] = mean, spread
    return model


def _shares(cohort: Cohort) -> Float64:
    counts = np.maximum(cohort.class_counts, 1)
    return np.asarray(counts / counts.sum())


def _log_prior(study: Study, cohort: Cohort) -> Float64:
    """What the classes' frequencies add to the logits: nothing, if training weighs them alike."""
    shares = _shares(cohort)
    return np.zeros_like(shares) if study.training.class_weights else np.log(shares)
