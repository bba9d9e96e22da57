"""What differential privacy cannot be given with, refused when the study is read."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fed_common.study.schema import Study

MAX_STEPS = 200_000
COUPLING_LOSSES = ("tversky", "dice", "fediic")
LOSS_FIX = "set training.loss to cross-entropy or focal, with class_weights: true for rare classes"


def refuse_unfit(study: "Study") -> None:
    """Raise a ValueError that gives the reason and the fix."""
    if not study.private or study.goal != "train" or not study.rounds:
        return
    if study.training.loss in COUPLING_LOSSES:
        raise ValueError(
            f"the loss {study.training.loss} ties a batch's records together, so differential "
            f"privacy cannot bound what one patient adds: {LOSS_FIX}"
        )
    steps = study.rounds * study.privacy.steps_in(study.training.epochs)
    if steps > MAX_STEPS and study.strategy.name != "fedsgd":
        raise ValueError(
            f"with differential privacy a study may take {MAX_STEPS:,} steps, and this one takes "
            f"{steps:,}: lower rounds or training.epochs, or raise privacy.sample_rate"
        )
