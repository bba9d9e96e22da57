"""One record's explanation, whatever its kind."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fed_client.data.records import Records
from fed_client.explain import pictures, reasons
from fed_client.explain.attributions import attribute
from fed_client.explain.grad_cam import GradCam
from fed_client.explain.reasons import Reason
from fed_client.predict import Model
from fed_common.arrays import Float32
from fed_common.study.data import Connectome, Events, Images, Table


@dataclass(frozen=True)
class Explanation:
    png: bytes
    reasons: list[Reason] = field(default_factory=list)
    """None for an image, whose picture is all there is."""


class Explainer:
    def __init__(self, model: Model) -> None:
        self._spec = model.study.data
        # A copy on the CPU: cuDNN gives no gradients for a recurrent layer outside training.
        self._network = copy.deepcopy(model.runner.network).cpu().eval().requires_grad_(False)
        images = isinstance(self._spec, Images)
        self._grad_cam = GradCam(self._network, self._spec.input_shape) if images else None

    def shares(self, views: NDArray[Any], label: int) -> Float32:
        """For images, a heat map for each view. For the others, a share for each input."""
        if self._grad_cam:
            return np.stack([self._grad_cam.heat(view, label) for view in torch.tensor(views)])
        return attribute(self._network, torch.tensor(views), label)

    def explain(self, records: Records, place: int, predicted: str) -> Explanation:
        spec = self._spec
        views = records.views_of(place)
        shares = self.shares(views, spec.classes.index(predicted))
        match spec:
            case Images():
                return Explanation(pictures.overlay(views, shares))
            case Table():
                found = reasons.of_table(spec, views[0], shares)
                return Explanation(pictures.bars(found, predicted), found)
            case Events():
                png = pictures.timeline(spec, views[0], shares, predicted)
                return Explanation(png, reasons.of_events(spec, views[0], shares))
            case Connectome():
                found = reasons.of_connectome(spec, views[0], shares)
                return Explanation(pictures.connections(spec, shares, found, predicted), found)
