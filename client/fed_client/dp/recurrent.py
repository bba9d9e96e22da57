"""LSTM and GRU layers written out step by step: torch's own kernels hide their gates' slopes."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from fed_client.dp.record_gradients import of_linear, summed_by_feature

if TYPE_CHECKING:
    from fed_client.dp.taps import Taps

State = tuple[Tensor, ...]


def _lstm(from_input: Tensor, from_state: Tensor, state: State) -> State:
    gates = from_input + from_state
    admit, keep, _, show = gates.sigmoid().chunk(4, 1)
    cell = torch.addcmul(keep * state[1], admit, gates.chunk(4, 1)[2].tanh())
    return show * cell.tanh(), cell


def _gru(from_input: Tensor, from_state: Tensor, state: State) -> State:
    widths = [2 * state[0].shape[1], state[0].shape[1]]
    input_gates, input_news = from_input.split_with_sizes(widths, 1)
    state_gates, state_news = from_state.split_with_sizes(widths, 1)
    reset, keep = (input_gates + state_gates).sigmoid().chunk(2, 1)
    return (torch.addcmul(input_news, reset, state_news).tanh().lerp(state[0], keep),)


def unrolled(taps: "Taps", func: Any, inputs: Tensor, first: Any, *options: Any) -> Any:
    """What `torch.lstm` or `torch.gru` returns, for a plain batch-first network; else None."""
    weights, biased, layers, dropout, training, both_ways, batch_first = options
    if not isinstance(weights, list | tuple):  # A packed sequence shifts the arguments.
        return None
    if not biased or both_ways or not batch_first or len(weights) != 4 * layers:
        return None
    if all(taps.place_of(weight) is None for weight in weights):
        return None
    cell, first = (_lstm, first) if func is torch.lstm else (_gru, (first,))
    last = []
    for layer in range(layers):
        inputs = functional.dropout(inputs, dropout, training) if layer else inputs
        state = tuple(part[layer] for part in first)
        inputs, state = _layer(taps, cell, inputs, state, *weights[4 * layer : 4 * layer + 4])
        last.append(state)
    return inputs, *(torch.stack(parts) for parts in zip(*last, strict=True))


def _layer(
    taps: "Taps", cell: Any, inputs: Tensor, state: State, *weights: Tensor
) -> tuple[Tensor, State]:
    input_weight, state_weight, input_bias, state_bias = weights
    from_inputs = taps.linear(inputs, input_weight, input_bias)
    # Each step gets its own copy of the bias, whose slope is that of the step's whole product.
    before: list[Tensor] = []
    biases = taps.tap(
        taps.held(state_bias).expand_as(from_inputs),
        (state_weight, lambda slopes: of_linear(torch.stack(before, 1), slopes)),
        (state_bias, summed_by_feature),
    )
    transposed = taps.held(state_weight).T.contiguous()
    outputs = []
    for from_input, bias in zip(from_inputs.unbind(1), biases.unbind(1), strict=True):
        before.append(state[0].detach())
        state = cell(from_input, torch.addmm(bias, state[0], transposed), state)
        outputs.append(state[0])
    return torch.stack(outputs, 1), state
