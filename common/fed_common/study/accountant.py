"""How much noise a budget needs, by dp-accounting. Importing this takes half a second.

Gaussian releases with noise multipliers z₁, z₂, … are together exactly one release with
1/z² = Σ 1/zᵢ². That sum is called their `cost` here, and it is what a plan shares out.
"""

import math
from bisect import bisect_left
from functools import cache

from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, get_sigma_gaussian
from dp_accounting.pld import PLDAccountant

# Multipliers are powers of this, so machines that differ in the last bit still agree on them.
_NOTCH = 1.002
_STRIDE = 64


@cache
def affordable_cost(epsilon: float, delta: float) -> float:
    """The cost of Gaussian releases that (ε, δ) pays for."""
    notches = math.ceil(math.log(get_sigma_gaussian(epsilon, delta), _NOTCH))
    return _NOTCH ** (-2 * (notches + 1))


@cache
def step_multiplier(epsilon: float, delta: float, cost: float, rate: float, steps: int) -> float:
    """The least noise for Poisson-sampled steps that follow Gaussian releases of `cost`."""

    @cache
    def enough(notches: int) -> bool:
        # The accountant rounds against us, so a coarse interval can only overstate δ.
        interval = epsilon / (50 * math.sqrt(max(steps, 100)))
        accountant = PLDAccountant(value_discretization_interval=interval)
        accountant.compose(GaussianDpEvent(cost**-0.5))
        accountant.compose(PoissonSampledDpEvent(rate, GaussianDpEvent(_NOTCH**notches)), steps)
        return bool(accountant.get_delta(epsilon) <= delta)

    # Far too little noise is slow to account for, so start from the central limit's estimate.
    left = affordable_cost(epsilon, delta) - cost
    high = round(math.log(math.log1p(left / (rate**2 * steps)) ** -0.5, _NOTCH))
    while not enough(high):
        high += _STRIDE
    while enough(high - _STRIDE):
        high -= _STRIDE
    between = range(high - _STRIDE + 1, high + 1)
    return _NOTCH ** between[bisect_left(between, True, key=enough)]
