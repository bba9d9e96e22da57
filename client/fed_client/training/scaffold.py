"""A site's side of SCAFFOLD: its control variate, kept on disk, and the correction it gives."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save

from fed_common.arrays import Float32
from fed_common.errors import FedwardError
from fed_common.files import private_folder, write_whole
from fed_common.models.layout import Layout
from fed_common.study.exchange import Request
from fed_common.study.quantities import learnt


class Scaffold:
    """One round's correction. Call `correct` before each optimiser step, then `finish` once.

    The new variate is the mean of the round's raw gradients. With plain SGD that is exactly the
    paper's second option, and it stays right with momentum, Adam and DP's noise.

    Each round's variate has a file of its own, and the one in force is that of the latest
    committed round that included this site. A round that is lost or retried leaves no trace.
    """

    def __init__(self, layout: Layout, folder: Path, request: Request) -> None:
        self._layout = learnt(layout, request.round)
        self._folder = private_folder(folder / "variates")
        self._request = request
        self._own = self._read(request.last_included)
        self._shifts = self._layout.views(request.inputs["control"] - self._own)
        self._total = np.zeros(self._layout.size, np.float32)
        self._totals = self._layout.views(self._total)
        self._steps = 0

    def correct(self, parameters: Iterable[tuple[str, torch.nn.Parameter]]) -> None:
        """Note each gradient, and add the federation's variate less this site's to it."""
        self._steps += 1
        for name, parameter in parameters:
            if name not in self._shifts:
                continue
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            self._totals[name] += parameter.grad.cpu().numpy()
            parameter.grad += torch.from_numpy(self._shifts[name]).to(parameter.device)

    def finish(self, change: Float32) -> Float32:
        """Save the new variate. Returns the whole update: the model's change, then its own."""
        variate = self._total / np.float32(self._steps) if self._steps else self._own
        keep = {self._path(self._request.last_included), self._path(self._request.round)}
        for path in set(self._folder.iterdir()) - keep:
            path.unlink()
        content = save(self._layout.views(variate), metadata={"format": "1"})
        write_whole(self._path(self._request.round), content)
        return np.concatenate([change, variate - self._own])

    def _path(self, round_: int) -> Path:
        return self._folder / f"{round_}.safetensors"

    def _read(self, round_: int) -> Float32:
        """Tensors that were still frozen in that round start at zero."""
        variate = np.zeros(self._layout.size, np.float32)
        if not round_:
            return variate
        if not self._path(round_).exists():
            raise FedwardError(
                f"This site's SCAFFOLD control variate of round {round_} is missing.",
                f"Restore {self._folder} from a backup, or withdraw from the study.",
            )
        tensors = self._layout.views(variate)
        for name, values in load_file(self._path(round_)).items():
            tensors[name][...] = values
        return variate
