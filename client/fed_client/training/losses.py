"""The training losses, and the table that names them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fed_common.errors import FedwardError
from fed_common.plugins import load_plugin
from fed_common.study.schema import Study

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's logits and labels to a loss per record, or to one if it couples the records."""

_ALPHA_RANGE = (0.05, 0.95)
_SMOOTH = 1e-6
_SHARE_FLOOR = 1e-8
_DIFFICULTY_POWER = 0.25


@dataclass(frozen=True)
class Setting:
    """What a loss may know of the study and the site."""

    study: Study
    class_counts: Tensor
    """The site's training records in each of the study's classes. Some may be 0."""
    class_loss: Tensor | None = None
    """For FedIIC: the global model's mean loss on each class, over all sites."""

    @property
    def shares(self) -> Tensor:
        return self.class_counts / self.class_counts.sum()


def _class_weights(setting: Setting) -> Tensor:
    """Weights that average 1 over the site's records, so the size of a step does not change."""
    present = setting.class_counts > 0
    if not setting.study.training.class_weights:
        return torch.ones_like(setting.shares)
    return torch.where(present, 1 / (present.sum() * setting.shares), 1.0)


def _prior(setting: Setting) -> Tensor:
    """One more record of each class keeps the logit of an absent one finite."""
    return (setting.class_counts + 1).log() * setting.study.training.prior_correction


def cross_entropy(setting: Setting) -> Loss:
    weights, smoothing = _class_weights(setting), setting.study.training.label_smoothing
    prior = _prior(setting)

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        surprise = functional.cross_entropy(logits + prior, labels, reduction="none")
        if smoothing:  # Without the prior, or a site would raise the classes that it lacks.
            surprise = (1 - smoothing) * surprise - smoothing * logits.log_softmax(1).mean(1)
        return weights[labels] * surprise

    return loss


def focal(setting: Setting) -> Loss:
    weights, gamma = _class_weights(setting), setting.study.training.focal_gamma
    prior = _prior(setting)

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        surprise = functional.cross_entropy(logits + prior, labels, reduction="none")
        # With γ below 1, the slope at a perfect prediction would be infinite.
        doubt = (-torch.expm1(-surprise)).clamp(min=1e-12)
        return weights[labels] * doubt**gamma * surprise

    return loss


def _overlap(alpha: Tensor) -> Loss:
    """Tversky's loss on soft counts: the positive class's, or the mean of each against the rest."""

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        predicted, true = logits.softmax(1), functional.one_hot(labels, len(alpha))
        hits = (predicted * true).sum(0)
        false_alarms, misses = predicted.sum(0) - hits, true.sum(0) - hits
        index = (hits + _SMOOTH) / (hits + alpha * false_alarms + (1 - alpha) * misses + _SMOOTH)
        return 1 - (index[1] if len(alpha) == 2 else index.mean())

    return loss


def dice(setting: Setting) -> Loss:
    return _overlap(torch.full_like(setting.shares, 0.5))


def tversky(setting: Setting) -> Loss:
    options = setting.study.training.tversky
    alpha = torch.full_like(setting.shares, options.alpha)
    if options.personalised:
        alpha = setting.shares.clamp(*_ALPHA_RANGE)
    return _overlap(1 - alpha if options.swapped else alpha)


def difficulty_adjusted(setting: Setting) -> Loss:
    """FedIIC's DALA term. Its two contrastive terms, which need no logits, are in `fediic`."""
    assert setting.class_loss is not None
    difficulty = setting.class_loss**_DIFFICULTY_POWER
    margin = (setting.shares.clamp(min=_SHARE_FLOOR) / difficulty).log()
    return lambda logits, labels: functional.cross_entropy(
        logits + margin, labels, reduction="none"
    )


LOSSES: dict[str, Callable[[Setting], Loss]] = {
    "cross-entropy": cross_entropy,
    "focal": focal,
    "dice": dice,
    "tversky": tversky,
    "fediic": difficulty_adjusted,
}


def find_loss(name: str) -> Callable[[Setting], Loss]:
    maker = LOSSES.get(name) or load_plugin("fedward.losses", name)
    if maker is None:
        raise FedwardError(
            f"There is no loss named '{name}' on this machine.",
            f"Use one of {', '.join(LOSSES)}, or install the plug-in that provides it.",
        )
    return maker
