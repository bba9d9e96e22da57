"""Watching a forward pass, so that one backward pass yields every record's gradients.

Each torch function that takes a weight has a rule here. The rule runs the function on a
detached weight, so autograd skips the batch's own gradient, and taps the output for its slope.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from fed_client.dp import recurrent
from fed_client.dp.record_gradients import (
    Convolution,
    Pair,
    RecordGradients,
    Written,
    of_convolution,
    of_linear,
    summed_by_channel,
    summed_by_feature,
)

Reading = Callable[[Tensor], RecordGradients]
"""From the slope of the loss at a layer's output to one of its weights' gradients."""

_WIDE = 2**20


class NoRule(Exception):
    """The network uses a weight in a way that the rules do not follow."""


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, anchor: Tensor, read: Callable[[Tensor], None]) -> Tensor:
        ctx.read = read
        return output.detach()  # Not a view, so the next layer may change it in place.

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        ctx.__dict__.pop("read")(slopes)  # Dropping it frees the layer's inputs.
        return slopes, None, None


class Taps(TorchFunctionMode):
    """Run the forward pass under this, then call `gradients`."""

    def __init__(self, weights: Sequence[Tensor], records: int) -> None:
        super().__init__()
        self.records = records
        self._weights = weights
        self._places = {id(weight): place for place, weight in enumerate(weights)}
        self._found: list[tuple[int, RecordGradients]] = []
        # Every tap depends on this, so asking for its gradient visits them all.
        self._anchor = torch.zeros((), requires_grad=True)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        rule = _RULES.get(func)
        output = rule(self, func, *args, **(kwargs or {})) if rule else None
        return func(*args, **(kwargs or {})) if output is None else output

    def place_of(self, value: object) -> int | None:
        """Which of the weights this is, also if it was only reshaped."""
        if not isinstance(value, Tensor):
            return None
        base = value._base
        if base is not None and value.numel() == base.numel() and value.is_contiguous():
            value = base if base.is_contiguous() else value
        return self._places.get(id(value))

    def tap(self, output: Tensor, *readings: tuple[Tensor | None, Reading]) -> Tensor:
        wanted = [(at, read) for w, read in readings if (at := self.place_of(w)) is not None]
        if not wanted:
            return output
        if output.ndim < 2 or len(output) != self.records:
            raise NoRule("a layer's first dimension is not the records")
        found = self._found

        def read_all(slopes: Tensor) -> None:
            found.extend((place, read(slopes)) for place, read in wanted)

        tapped: Tensor = _Tap.apply(output, self._anchor, read_all)
        return tapped

    def held(self, weight: Tensor | None) -> Any:
        """A weight that autograd need not follow. One that was computed is left to be noticed."""
        return weight if weight is None or self.place_of(weight) is None else weight.detach()

    def gradients(self, losses: Tensor) -> list[tuple[int, RecordGradients]]:
        """Each weight's place, with its gradients. An unused weight is left out."""
        _, *missed = torch.autograd.grad(
            losses.sum(), [self._anchor, *self._weights], allow_unused=True
        )
        if any(gradient is not None for gradient in missed):
            raise NoRule("a weight goes into a function that has no rule")
        if len({place for place, _ in self._found}) < len(self._found):
            raise NoRule("a weight is used twice")
        return self._found

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self.tap(
            _product(inputs, self.held(weight), self.held(bias)),
            (weight, partial(of_linear, inputs.detach())),
            (bias, summed_by_feature),
        )


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A linear layer. oneDNN takes half the time for a few records on a wide first layer."""
    followed = any(each.requires_grad for each in (inputs, weight, bias) if each is not None)
    wide = weight.numel() > _WIDE and weight.is_cpu and weight.dtype == torch.float32
    if wide and not followed and torch.backends.mkldnn.is_available():
        product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return product
    return functional.linear(inputs, weight, bias)


def _linear(taps: Taps, _: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return taps.linear(input, weight, bias)


def _convolution(
    taps: Taps,
    func: Any,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    if isinstance(padding, str):
        return None
    layer = Convolution(weight.detach(), _pair(stride), _pair(padding), _pair(dilation), groups)
    return taps.tap(
        func(input, taps.held(weight), taps.held(bias), stride, padding, dilation, groups),
        (weight, partial(of_convolution, layer, input.detach())),
        (bias, summed_by_channel),
    )


def _pair(value: int | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def _normalisation(
    summed: Callable[[Tensor], Written],
    taps: Taps,
    func: Any,
    input: Tensor,
    *shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """torch hands these functions' weight and bias on by keyword, however they were called."""
    if options.get("training"):
        raise NoRule("BatchNorm is mixing the records of a batch")
    if func is functional.layer_norm and len(shape[0]) > 1:
        raise NoRule("a LayerNorm spans several dimensions")
    inputs = input.detach()
    return taps.tap(
        func(input, *shape, weight=taps.held(weight), bias=taps.held(bias), **options),
        (weight, lambda slopes: summed(func(inputs, *shape, **options).mul_(slopes))),
        (bias, summed),
    )


def _broadcast(taps: Taps, func: Any, *operands: Any, **options: Any) -> Any:
    """A weight that is added to every record, or scales it: positions, or a layer's gain."""
    if not any(taps.place_of(operand) is not None for operand in operands):
        return None
    ndim = max(operand.ndim for operand in operands if isinstance(operand, Tensor))

    def for_each_record(weight: Tensor) -> Tensor:
        shape = (1,) * (ndim - weight.ndim) + weight.shape
        if ndim < 2 or shape[0] != 1:
            raise NoRule("a weight has no place for the records")
        return taps.tap(weight.detach().expand(taps.records, *shape[1:]), (weight, Written))

    return func(
        *(x if taps.place_of(x) is None else for_each_record(x) for x in operands), **options
    )


def _expand(taps: Taps, func: Any, weight: Tensor, *sizes: Any, **options: Any) -> Tensor | None:
    """A token that every record starts with."""
    if taps.place_of(weight) is None:
        return None
    copies = func(weight.detach(), *sizes, **options)
    fits = copies.numel() == taps.records * weight.numel()
    return taps.tap(copies, (weight, Written)) if fits else None


_RULES: dict[Any, Callable[..., Any]] = {
    functional.linear: _linear,
    functional.conv2d: _convolution,
    functional.batch_norm: partial(_normalisation, summed_by_channel),
    functional.group_norm: partial(_normalisation, summed_by_channel),
    functional.layer_norm: partial(_normalisation, summed_by_feature),
    torch.lstm: recurrent.unrolled,
    torch.gru: recurrent.unrolled,
    Tensor.add: _broadcast,
    Tensor.mul: _broadcast,
    Tensor.expand: _expand,
}
