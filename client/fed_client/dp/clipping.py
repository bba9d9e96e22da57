"""The noised sum of clipped gradients: one step of DP-SGD, up to the optimizer."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from fed_client.dp.noise import Noise
from fed_client.dp.record_gradients import Chosen, Total
from fed_client.dp.taps import NoRule, Taps

log = logging.getLogger(__name__)

Losses = Callable[[Tensor, Tensor], Tensor]
"""From a batch's inputs and labels to each record's loss."""

_PASS_VALUES = 2**19  # Input values in one pass: three colour images, and so a bound on memory.
_VALUES_WORTH_A_THREAD = 2**20
_TOO_LONG = 1e38  # A squared norm that float32 cannot clip, and so not finite for us.
_MARGIN = 1.0001  # float32 may round a norm down, but by less than this.


def records_per_pass(record_size: int, batch_size: int, expected: float) -> int:
    """For a step of `expected` patients. A wider pass would leave most of its slots empty."""
    return max(1, min(batch_size, _PASS_VALUES // record_size, round(3 * math.sqrt(expected))))


def _noise_threads(values: int) -> int:
    return max(1, min(torch.get_num_threads(), values // _VALUES_WORTH_A_THREAD))


@contextmanager
def _few_threads() -> Iterator[None]:
    """A small model's operations take less time than waking many threads for each."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, 2))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class ClippedSum:
    """Add a step's records in as many passes as memory needs, then `release`."""

    def __init__(self, weights: Sequence[Tensor], losses: Losses, clip_norm: float) -> None:
        self.weights = weights
        self.fast = True
        self.zeroed = 0
        """How many gradients were not finite, and counted as zero."""
        self._losses = losses
        self._clip_norm = clip_norm
        sizes = [weight.numel() for weight in weights]
        self._flat = weights[0].new_zeros(sum(sizes))
        self._totals = [
            Total(part.as_strided(weight.shape, weight.stride()))
            for part, weight in zip(self._flat.split(sizes), weights, strict=True)
        ]

    @property
    def sums(self) -> list[Tensor]:
        """Each weight's sum so far."""
        for total in self._totals:
            total.settle()
        return [total.values for total in self._totals]

    @property
    def total(self) -> Tensor:
        """The memory of all the sums, flat."""
        for total in self._totals:
            total.settle()
        return self._flat

    def clear(self) -> None:
        self.total.zero_()

    def add(self, inputs: Tensor, labels: Tensor, shares: Tensor) -> None:
        """Add each record's clipped gradient times its share. A patient's shares sum to 1.

        A share of 0 marks padding.
        """
        if self.fast:
            try:
                small = len(self._flat) < _VALUES_WORTH_A_THREAD and inputs.ndim < 4
                with _few_threads() if small else nullcontext():
                    return self._add_together(inputs, labels, shares)
            except NoRule as reason:
                self._slow_down(str(reason))
        return self._add_one_by_one(inputs, labels, shares)

    def release(self, noise: Noise, deviation: float, divisor: float) -> None:
        """Turn the sum into the noised mean, and make that the weights' gradient."""
        on_host = self.total.cpu()
        first, *others = np.array_split(on_host.numpy(), _noise_threads(len(on_host)))
        with ThreadPoolExecutor(len(others) or 1) as pool:  # Each thread has a key of its own.
            added = [pool.submit(Noise().add_to, part, deviation) for part in others]
            noise.add_to(first, deviation)
        for each in added:
            each.result()
        self.total.copy_(on_host).div_(divisor)
        for weight, mean in zip(self.weights, self.sums, strict=True):
            weight.grad = mean

    def try_out(self, inputs: Tensor, labels: Tensor) -> None:
        """Keep the fast path only if it agrees with the loop on these made-up records.

        Nobody has tested every network that a study can name. With one record in a pass, no
        network can mix records or hide a gradient.
        """
        trial = ClippedSum(self.weights, self._losses, clip_norm=1e-6)
        shares = torch.linspace(0.5, 1, len(inputs), device=inputs.device)
        trial.add(inputs, labels, shares)
        self.fast = trial.fast
        if self.fast:
            size = trial.total.norm()
            trial._add_one_by_one(inputs, labels, -shares)
            if not trial.total.norm() <= 0.01 * size:
                self._slow_down("its gradients differ between a batch and single records")

    def _slow_down(self, reason: str) -> None:
        log.warning("Clipping one record at a time, which is slower, because %s.", reason)
        self.fast = False

    def _add_together(self, inputs: Tensor, labels: Tensor, shares: Tensor) -> None:
        with Taps(self.weights, len(inputs)) as taps:
            losses = self._losses(inputs, labels)
        found = taps.gradients(losses)
        squares = torch.stack([gradients.squared_norms() for _, gradients in found]).sum(0)
        finite, padding = squares < _TOO_LONG, shares == 0
        self.zeroed += int((~finite & ~padding).sum())
        # The others are left out, since zero times NaN is NaN.
        if (counted := finite & ~padding).any():
            rows: Chosen = slice(None) if counted.all() else counted
            factors = (shares * self._factors(squares))[rows].to(self._flat.dtype)
            for place, gradients in found:
                gradients.add_to(self._totals[place], factors, rows)

    def _add_one_by_one(self, inputs: Tensor, labels: Tensor, shares: Tensor) -> None:
        for record, label, share in zip(inputs, labels, shares, strict=True):
            if not share:
                continue
            loss = self._losses(record[None], label[None]).sum()
            gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
            square = torch.stack([gradient.square().sum() for gradient in gradients]).sum()
            if not square < _TOO_LONG:
                self.zeroed += 1
                continue
            factor = float(share * self._factors(square))
            for total, gradient in zip(self.sums, gradients, strict=True):
                total.add_(gradient, alpha=factor)

    def _factors(self, squares: Tensor) -> Tensor:
        return (self._clip_norm / (squares.sqrt() * _MARGIN)).clamp_(max=1)
