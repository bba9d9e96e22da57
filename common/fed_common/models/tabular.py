"""Backbones for tables, connectomes and event sequences: linear, MLP, LSTM and GRU."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fed_common.study.schema import Study

# Each takes values (records, steps, channels) and which steps are not padding (records, steps, 1).
_SUMMARIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "first": lambda values, within: values[:, 0],
    "last": lambda values, within: values.take_along_dim(within.sum(1, True) - 1, dim=1)[:, 0],
    "mean": lambda values, within: (values * within).sum(1) / within.sum(1),
    "min": lambda values, within: values.masked_fill(~within, torch.inf).amin(1),
    "max": lambda values, within: values.masked_fill(~within, -torch.inf).amax(1),
    "deviation": lambda values, within: _SUMMARIES["mean"](values.abs(), within),
    "last-deviation": lambda values, within: _SUMMARIES["last"](values, within).abs(),
}


def _summarise(values: Tensor, within: Tensor, names: Sequence[str]) -> Tensor:
    return torch.cat([_SUMMARIES[name](values, within) for name in names], dim=1)


def _unpack(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The values of filled sequences, and their steps that are not padding. A row is one step."""
    if inputs.ndim == 2:
        return inputs[:, None], torch.ones_like(inputs[:, None, :1], dtype=torch.bool)
    return inputs[..., :-1], inputs[..., -1:] > 0


class _Summaries(nn.Module):
    """A sequence as one row: summaries of each value, then how often each was measured."""

    def __init__(self, columns: int, names: Sequence[str]) -> None:
        super().__init__()
        self.columns = columns
        self.of_values = [name for name in names if name != "ever"]
        self.of_masks = ["mean", "max"] if "ever" in names else ["mean"]

    def forward(self, inputs: Tensor) -> Tensor:
        steps, within = _unpack(inputs)
        values, masks = steps[..., : self.columns], steps[..., self.columns :]
        summaries = [_SUMMARIES[name](values, within) for name in self.of_values]
        return torch.cat([*summaries, _summarise(masks, within, self.of_masks)], dim=1)


class _Recurrent(nn.Module):
    """Layers that run forward in time only, so padding never reaches an earlier state."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU], study: Study, shape: tuple[int, ...]) -> None:
        super().__init__()
        widths = [shape[0] if len(shape) == 1 else shape[1] - 1, *study.model.hidden]
        self.layers = nn.ModuleList(cell(a, b, batch_first=True) for a, b in pairwise(widths))
        self.dropout = nn.Dropout(study.model.dropout)
        names = study.model.summaries
        self.summaries = _Summaries(study.data.input_shape[-1], names) if names else None

    def forward(self, inputs: Tensor) -> Tensor:
        states, within = _unpack(inputs)
        for depth, layer in enumerate(self.layers):
            states, _ = layer(self.dropout(states) if depth else states)
        last = _summarise(states, within, ["last"])
        return torch.cat([last, self.summaries(inputs)], dim=1) if self.summaries else last


def _as_row(study: Study, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    if len(shape) == 1:
        return nn.Identity(), shape[0]
    columns, names = study.data.input_shape[-1], study.model.summaries or ("last", "mean")
    masks, row = shape[-1] - 1 - columns, _Summaries(columns, names)
    return row, columns * len(row.of_values) + masks * len(row.of_masks)


def linear(study: Study, shape: tuple[int, ...]) -> nn.Module:
    return _as_row(study, shape)[0]


def mlp(study: Study, shape: tuple[int, ...]) -> nn.Module:
    row, width = _as_row(study, shape)
    layers = [row]
    for before, after in pairwise([width, *study.model.hidden]):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(study.model.dropout)]
    return nn.Sequential(*layers[:-1])  # The last dropout is the classifier's.


def lstm(study: Study, shape: tuple[int, ...]) -> nn.Module:
    return _Recurrent(nn.LSTM, study, shape)


def gru(study: Study, shape: tuple[int, ...]) -> nn.Module:
    return _Recurrent(nn.GRU, study, shape)


BACKBONES: dict[str, Callable[[Study, tuple[int, ...]], nn.Module]] = {
    "linear": linear,
    "mlp": mlp,
    "lstm": lstm,
    "gru": gru,
}
