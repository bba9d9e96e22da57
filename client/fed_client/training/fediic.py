"""The two contrastive terms of FedIIC (Wu et al. 2023), on a projection head's outputs."""

import torch
from torch import Tensor
from torch.nn import functional

from fed_common.models.network import Network

_WEIGHT = 2.0
_COLDEST_PAIR = 0.07
_PROTOTYPE_TEMPERATURE = 0.1
_SPREADING_STEPS, _SPREADING_RATE = 200, 0.3


class Contrast:
    """Made from the global model, whose prototypes then stay fixed for the round."""

    def __init__(self, network: Network, shares: Tensor) -> None:
        self._projector = network.projector
        self._shares = shares
        with torch.no_grad():
            rows = self._projector(network.classifier.weight)
        self.prototypes = spread(rows)

    def __call__(self, embedded: Tensor, labels: Tensor) -> Tensor:
        """`embedded` holds two views of each record."""
        points = functional.normalize(self._projector(embedded), dim=1)
        inter = functional.cross_entropy(
            points @ self.prototypes.T / _PROTOTYPE_TEMPERATURE, labels
        )
        return _WEIGHT * (intra(points, labels, self._shares) + inter)


def intra(points: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
    """Supervised contrastive loss, sharper for pairs from classes that are rare at the site."""
    temperature = torch.outer(shares[labels], shares[labels]).sqrt().clamp(min=_COLDEST_PAIR)
    itself = torch.eye(len(points), dtype=torch.bool, device=points.device)
    chances = (points @ points.T / temperature).masked_fill(itself, -torch.inf).log_softmax(1)
    alike = (labels[:, None] == labels) & ~itself
    return -(chances.masked_fill(~alike, 0).sum(1) / alike.sum(1)).mean()


def spread(rows: Tensor) -> Tensor:
    """Unit vectors, pushed apart by descending each one's largest cosine to another."""
    points = functional.normalize(rows, dim=1)
    itself = torch.eye(len(points), dtype=torch.bool, device=points.device)
    for rate in torch.linspace(_SPREADING_RATE, 0, _SPREADING_STEPS).tolist():
        nearest = (points @ points.T).masked_fill(itself, -torch.inf).argmax(1)
        pairs = functional.one_hot(nearest, len(points)).float()
        slope = (pairs + pairs.T) @ points
        slope -= (slope * points).sum(1, keepdim=True) * points  # Stay on the sphere.
        points = functional.normalize(points - rate * slope, dim=1)
    return points
