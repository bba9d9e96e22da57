"""One tensor's gradient for each record of a batch, held in whichever form is smallest.

Clipping needs two things of them: each record's norm, and then their weighted sum. A layer's
inputs and output gradients give both, without the gradients ever being written out.
"""

from dataclasses import dataclass
from itertools import product
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

Pair = tuple[int, int]
Chosen = slice | Tensor

# Large terms that cancel could round a norm down to nothing. This share of them is added back.
_ROUNDING = 1e-5
# A square too small for float32 may still meet one that is huge, so none counts as less than this.
_LEAST_SQUARE = 1e-24


class Total:
    """One weight's running sum. Thin products wait, as each addition reads the whole of it."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self._waiting: list[tuple[Tensor, Tensor]] = []
        self._held = 0

    def add_product(self, slopes: Tensor, inputs: Tensor) -> None:
        self._waiting.append((slopes, inputs))
        self._held += slopes.numel() + inputs.numel()
        if 4 * self._held > self.values.numel():
            self.settle()

    def settle(self) -> None:
        if self._waiting:
            slopes, inputs = (torch.cat(each) for each in zip(*self._waiting, strict=True))
            self.values.addmm_(slopes.T, inputs)
        self._waiting, self._held = [], 0


class RecordGradients(Protocol):
    def squared_norms(self) -> Tensor: ...

    def add_to(self, total: Total, factors: Tensor, rows: Chosen) -> None:
        """Add the chosen records' gradients to `total`, each times its factor."""


@dataclass(frozen=True)
class Written:
    """The gradients themselves."""

    gradients: Tensor

    def squared_norms(self) -> Tensor:
        rows = self.gradients.flatten(2) if self.gradients.ndim > 2 else self.gradients[:, None]
        # float32 loses a little with each term of a norm: 0.4% over millions of them.
        dtype = torch.float32 if rows.shape[2] <= 4096 else torch.float64
        norms: Tensor = torch.linalg.vector_norm(rows, dim=2, dtype=dtype)
        return norms.double().square().sum(1)

    def add_to(self, total: Total, factors: Tensor, rows: Chosen) -> None:
        total.values += (factors @ self.gradients[rows].flatten(1)).view(total.values.shape)


@dataclass(frozen=True)
class _Products:
    """A linear layer's: the sum over positions of output gradient × input."""

    inputs: Tensor
    slopes: Tensor

    def squared_norms(self) -> Tensor:
        if self.inputs.shape[1] == 1:
            return _squared_norms(self.inputs) * _squared_norms(self.slopes)
        return _from_grams(_gram(self.inputs), _gram(self.slopes))

    def add_to(self, total: Total, factors: Tensor, rows: Chosen) -> None:
        scaled = self.slopes[rows] * factors[:, None, None]
        total.add_product(scaled.flatten(0, 1), self.inputs[rows].flatten(0, 1))


@dataclass(frozen=True)
class Convolution:
    weight: Tensor
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int

    def gradient(self, inputs: Tensor, slopes: Tensor) -> Tensor:
        """The weight's gradient, summed over the batch."""
        geometry = (self.stride, self.padding, self.dilation, False, (0, 0), self.groups)
        wanted = (False, True, False)
        gradients: tuple[Tensor, ...] = torch.ops.aten.convolution_backward(
            slopes, inputs, self.weight, None, *geometry, wanted
        )
        return gradients[1]


@dataclass(frozen=True)
class _Patches:
    """A convolution's: a linear layer's, with the patch under the kernel as each input."""

    layer: Convolution
    inputs: Tensor
    slopes: Tensor

    def squared_norms(self) -> Tensor:
        # Two patches' product is the sum of their pixels' products, place by place. So the
        # patches' Gram matrix is a sum of shifted copies of the pixels' own, at far less cost.
        layer, (records, _, *sides), out = self.layer, self.inputs.shape, self.slopes.shape[2:]
        pixels = _gram(self.inputs.flatten(2).mT).view(records, *sides, *sides)
        pixels = pad(pixels, [layer.padding[side] for side in (1, 1, 0, 0)] * 2)
        shifts = [
            [slice(at * gap, at * gap + (length - 1) * step + 1, step) for at in range(kernel)]
            for kernel, gap, step, length in zip(
                layer.weight.shape[2:], layer.dilation, layer.stride, out, strict=True
            )
        ]
        patches = pixels.new_zeros(records, *out, *out)
        for down, across in product(*shifts):
            patches += pixels[:, down, across, down, across]
        return _from_grams(patches.flatten(3).flatten(1, 2), _gram(self.slopes.flatten(2).mT))

    def add_to(self, total: Total, factors: Tensor, rows: Chosen) -> None:
        scaled = self.slopes[rows] * factors[:, None, None, None]
        total.values += self.layer.gradient(self.inputs[rows], scaled)


def of_linear(inputs: Tensor, slopes: Tensor) -> RecordGradients:
    """From a layer's inputs and output gradients, both records × … × features."""
    inputs, slopes = _by_position(inputs), _by_position(slopes)
    if _worth_writing(inputs.shape[2] * slopes.shape[2], inputs, slopes):
        return Written(slopes.mT @ inputs)
    return _Products(inputs, slopes)


def of_convolution(layer: Convolution, inputs: Tensor, slopes: Tensor) -> RecordGradients:
    size, pixels = layer.weight.numel(), inputs.shape[2] * inputs.shape[3]
    if layer.groups == 1 and pixels**2 <= size and not _worth_writing(size, inputs, slopes):
        return _Patches(layer, inputs, slopes)
    gradients = inputs.new_empty(len(inputs), *layer.weight.shape)
    for record, (own_inputs, own_slopes) in enumerate(zip(inputs, slopes, strict=True)):
        gradients[record] = layer.gradient(own_inputs[None], own_slopes[None])
    return Written(gradients)


def summed_by_feature(slopes: Tensor) -> Written:
    return Written(_by_position(slopes).sum(1))


def summed_by_channel(slopes: Tensor) -> Written:
    return Written(slopes.sum(tuple(range(2, slopes.ndim))) if slopes.ndim > 2 else slopes)


def _by_position(values: Tensor) -> Tensor:
    return values.reshape(len(values), -1, values.shape[-1])


def _worth_writing(size: int, inputs: Tensor, slopes: Tensor) -> bool:
    """Writing gradients out takes the least arithmetic, so do it unless it takes much memory."""
    return size * len(inputs) <= 2 * (inputs.numel() + slopes.numel())


def _squared_norms(values: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(values.flatten(1), dim=1, dtype=torch.float64)
    return norms.square()


def _gram(vectors: Tensor) -> Tensor:
    return vectors @ vectors.mT


def _from_grams(inputs: Tensor, slopes: Tensor) -> Tensor:
    first, second = (g.diagonal(dim1=1, dim2=2).double() + _LEAST_SQUARE for g in (inputs, slopes))
    uncancelled = (first * second).sqrt().sum(1).square()
    return inputs.mul_(slopes).sum((1, 2)).clamp_(min=0) + _ROUNDING * uncancelled
