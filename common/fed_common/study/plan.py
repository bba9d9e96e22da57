"""The release plan: all that a site gives out under differential privacy, and the noise on each.

It follows from the study alone, so every party works out the same one, and no site's size
enters it. A patient lies in one of three parts, and each part gets the whole budget.
"""

import math
from dataclasses import dataclass
from typing import Literal

from fed_common.study.schema import Study

MAX_VALIDATIONS = 5

Part = Literal["every", "training", "validation", "test"]

_HEAD_START = {"feature_means": 0.15, "feature_spreads": 0.1, "head_start": 0.75}
_GRADIENT_SHARE = 0.25  # of the rounds' budget, under `adaptive`


@dataclass(frozen=True)
class Release:
    quantity: str
    part: Part
    """Whose records it reads."""
    rounds: range | tuple[int, ...]
    share: float
    """Of its part's budget. 0: it is computed from noised values alone."""
    steps: int = 1
    """How often noise is drawn for it in each round."""
    sample_rate: float = 1.0

    @property
    def draws(self) -> int:
        return self.steps * len(self.rounds)


def validated_rounds(study: Study) -> tuple[int, ...]:
    """The rounds whose model is validated: under DP at most five, with the last among them."""
    if study.goal != "train":
        return ()
    first = (0,) if study.head_start else ()
    count = min(study.rounds, MAX_VALIDATIONS - len(first)) if study.private else study.rounds
    return (*first, *(-(-study.rounds * place // count) for place in range(1, count + 1)))


def releases(study: Study) -> dict[str, Release]:
    """Every release of a study with DP, by quantity."""
    if study.goal == "statistics":
        return {"statistics": Release("statistics", "every", (0,), 1.0)}
    left = 1 - study.privacy.statistics_share
    listed = [Release("statistics", "every", (0,), study.privacy.statistics_share)]
    if study.goal == "train":
        listed += _training_releases(study, left)
        listed.append(Release("validation", "validation", validated_rounds(study), left))
    if study.test_site is None:
        listed.append(Release("test", "test", (study.test_round,), left))
    return {release.quantity: release for release in listed}


def _training_releases(study: Study, left: float) -> list[Release]:
    listed = []
    if study.head_start:
        share = left * (study.privacy.head_start_share if study.rounds else 1)
        listed += [Release(name, "training", (0,), share * of) for name, of in _HEAD_START.items()]
        left -= share
    if not study.rounds:
        return listed
    rounds = range(1, study.rounds + 1)
    if study.strategy.name == "fedsgd":
        return [*listed, Release("gradient", "training", rounds, left)]
    if study.strategy.name == "adaptive":  # Either branch may run, so both are paid for.
        listed.append(Release("gradient", "training", rounds, left * _GRADIENT_SHARE))
        listed.append(Release("distance", "training", rounds, 0.0))
        left *= 1 - _GRADIENT_SHARE
    steps, rate = study.privacy.steps_in(study.training.epochs), study.privacy.sample_rate
    return [*listed, Release("update", "training", rounds, left, steps, rate)]


def covers(study: Study, quantity_name: str, round_: int) -> bool:
    """Whether a hospital's budget has paid for this release. Without DP there is no budget."""
    if not study.private:
        return True
    release = releases(study).get(quantity_name)
    return release is not None and round_ in release.rounds


def multiplier_of(study: Study, quantity_name: str) -> float:
    """The noise of one draw, as a multiple of the most that one patient can change it."""
    epsilon, delta = study.privacy.epsilon, study.privacy.delta
    release = releases(study).get(quantity_name)
    if epsilon is None or release is None or not release.share:
        return 0.0
    from fed_common.study.accountant import affordable_cost, step_multiplier

    cost = affordable_cost(epsilon, delta)
    if release.sample_rate == 1:
        return math.sqrt(release.draws / (cost * release.share))
    others = cost * (1 - release.share)
    return step_multiplier(epsilon, delta, others, release.sample_rate, release.draws)


def noise_of(study: Study, quantity_name: str) -> float:
    """The standard deviation that one site adds to each entry; 0 without DP.

    For `update` and `gradient` it is added to a step's sum of clipped gradients.
    """
    multiplier = multiplier_of(study, quantity_name)
    if not multiplier:
        return 0.0
    if quantity_name in ("update", "gradient"):
        return multiplier * study.privacy.clip_norm
    from fed_common.study.quantities import sensitivity  # It imports this module.

    reach = sensitivity(study, quantity_name)
    assert reach is not None, f"{quantity_name} is in the plan with no sensitivity"
    return multiplier * reach
