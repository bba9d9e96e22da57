"""LSTM and GRU layers written out step by step: torch's own kernels hide their gates' slopes."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from fed_client.dp.record_gradients import of_linear, summed_by_feature

if TYPE_CHECKING:
    from fed_client.dp.taps import Taps

State = tuple[Tensor, ...]


class _LstmSteps(torch.autograd.Function):
    """From the inputs' share of the gates to every output and the last cell, with time first.

    The backward pass is written by hand, as autograd's bookkeeping outweighs such small steps.
    `biases` holds the same bias for every step and record.
    """

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, biases: Tensor, weight: Tensor, output: Tensor, cell: Tensor
    ) -> State:
        # tanh(x) = 2·sigmoid(2x) − 1, so one sigmoid serves all four gates.
        gains = weight.new_tensor([1, 1, 2, 1]).repeat_interleave(cell.shape[1])
        offsets, transposed = 1 - gains, weight.T.contiguous() * gains
        gates = projected.new_empty(projected.shape)
        torch.addcmul(biases[0, 0] * gains, projected, gains, out=gates)
        outputs = gates.new_empty(len(gates), *cell.shape)
        shown, cells = torch.empty_like(outputs), gates.new_empty(len(gates) + 1, *cell.shape)
        cells[0] = cell
        steps = zip(gates, *gates.chunk(4, 2), cells[1:], shown, outputs, strict=True)
        for all_four, i, f, g, o, next_cell, next_shown, next_output in steps:
            all_four.addmm_(output, transposed).sigmoid_()
            torch.addcmul(offsets, all_four, gains, out=all_four)
            cell = torch.mul(f, cell, out=next_cell).addcmul_(i, g)
            output = torch.mul(torch.tanh(cell, out=next_shown), o, out=next_output)
        ctx.save_for_backward(gates, cells, shown, weight)
        return outputs, cell.clone()

    @staticmethod
    def backward(ctx: Any, of_outputs: Tensor, of_cell: Tensor) -> tuple[Tensor | None, ...]:
        gates, cells, shown, weight = ctx.saved_tensors
        admit, keep, news, show = gates.chunk(4, 2)
        # Each gate's slope per unit of the cell's slope, or for the last gate of the output's.
        slopes = torch.addcmul(gates, gates, gates, value=-1)
        by_gate = slopes.unflatten(2, (4, -1))
        by_gate[:, :, 0] *= news
        by_gate[:, :, 1] *= cells[:-1]
        torch.addcmul(admit, admit * news, news, value=-1, out=by_gate[:, :, 2])
        by_gate[:, :, 3] *= shown
        through = torch.addcmul(show, show * shown, shown, value=-1)
        of_cell, later = of_cell.clone(), torch.zeros_like(gates[0])
        for_three = of_cell[:, None]
        steps = zip(
            slopes, by_gate[:, :, :3], by_gate[:, :, 3], of_outputs, through, keep, strict=True
        )
        for all_four, three, last, own, to_cell, f in reversed(list(steps)):
            of_output = torch.addmm(own, later, weight)
            of_cell.addcmul_(of_output, to_cell)
            three.mul_(for_three)
            last.mul_(of_output)
            of_cell.mul_(f)
            later = all_four
        return slopes, slopes, None, None, None


def _lstm(
    from_inputs: Tensor, biases: Tensor, weight: Tensor, state: State
) -> tuple[Tensor, State]:
    by_step = from_inputs.transpose(0, 1), biases.transpose(0, 1)
    outputs, cell = _LstmSteps.apply(*by_step, weight, *state)
    return outputs.transpose(0, 1), (outputs[-1], cell)


def _gru(from_inputs: Tensor, biases: Tensor, weight: Tensor, state: State) -> tuple[Tensor, State]:
    (output,), outputs, transposed = state, [], weight.T.contiguous()
    widths = [2 * output.shape[1], output.shape[1]]
    for from_input, bias in zip(from_inputs.unbind(1), biases.unbind(1), strict=True):
        input_gates, input_news = from_input.split_with_sizes(widths, 1)
        gates, news = torch.addmm(bias, output, transposed).split_with_sizes(widths, 1)
        reset, keep = (input_gates + gates).sigmoid().chunk(2, 1)
        output = torch.addcmul(input_news, reset, news).tanh().lerp(output, keep)
        outputs.append(output)
    return torch.stack(outputs, 1), (output,)


def unrolled(taps: "Taps", func: Any, inputs: Tensor, first: Any, *options: Any) -> Any:
    """What `torch.lstm` or `torch.gru` returns, for a plain batch-first network; else None."""
    weights, biased, layers, dropout, training, both_ways, batch_first = options
    if not isinstance(weights, list | tuple):  # A packed sequence shifts the arguments.
        return None
    if not biased or both_ways or not batch_first or len(weights) != 4 * layers:
        return None
    steps, first = (_lstm, first) if func is torch.lstm else (_gru, (first,))
    if any(taps.held(tensor).requires_grad for tensor in weights):
        return None
    if any(part.requires_grad for part in first):
        return None
    last = []
    for layer in range(layers):
        inputs = functional.dropout(inputs, dropout, training) if layer else inputs
        state = tuple(part[layer] for part in first)
        inputs, state = _layer(taps, steps, inputs, state, *weights[4 * layer : 4 * layer + 4])
        last.append(state)
    return inputs, *(torch.stack(parts) for parts in zip(*last, strict=True))


def _layer(
    taps: "Taps", steps: Any, inputs: Tensor, state: State, *weights: Tensor
) -> tuple[Tensor, State]:
    input_weight, state_weight, input_bias, state_bias = weights
    from_inputs = taps.linear(inputs, input_weight, input_bias)
    # Each step gets its own copy of the bias, whose slope is that of the step's whole product.
    before = [state[0][:, None]]
    biases = taps.tap(
        taps.held(state_bias).expand_as(from_inputs),
        (state_weight, lambda slopes: of_linear(torch.cat(before, 1), slopes)),
        (state_bias, summed_by_feature),
    )
    outputs, state = steps(from_inputs, biases, taps.held(state_weight), state)
    before.append(outputs.detach()[:, :-1])
    return outputs, state
