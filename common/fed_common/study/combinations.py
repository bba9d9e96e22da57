"""Options that are each valid but cannot work together, refused before any training."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fed_common.study.training import Augment

if TYPE_CHECKING:
    from fed_common.study.schema import Study

MAX_HEAD_START_FEATURES = 10_000


def refuse_unfit(study: "Study") -> None:
    """Raise a ValueError with every reason and its fix.

    An option that another merely leaves unused is allowed, so that one study can be compared
    across losses and strategies.
    """
    if reasons := list(_reasons(study)):
        raise ValueError("\n  ".join(reasons))


def _reasons(study: "Study") -> Iterator[str]:
    data, training = study.data, study.training
    if study.goal == "evaluate" and study.test_site is not None:
        yield (
            "goal: evaluate scores the model on every site's records, so a test_site would "
            "have no part in it: remove test_site, and invite that site like any other"
        )
    if study.goal != "train":
        return
    if data.kind != "images" and training.augment != Augment():
        yield f"training.augment changes images, and the data's kind is {data.kind}: remove it"
    if data.kind != "images" and study.model.pooling is not None:
        yield f"model.pooling is for images, and the data's kind is {data.kind}: remove it"
    if training.freeze.then > training.freeze.stages:
        yield (
            f"training.freeze.then keeps {training.freeze.then} stages frozen, but only "
            f"{training.freeze.stages} are frozen at first: lower `then`, or raise `stages`"
        )
    if training.loss in ("dice", "tversky") and training.batch_size == 1:
        yield (
            f"the {training.loss} loss weighs a batch's errors against its hits, so a lone "
            "negative record teaches it nothing: raise training.batch_size, or use cross-entropy"
        )
    width = data.input_shape[-1]
    is_raw = study.model.name == "linear" and data.kind != "images"
    if study.head_start and is_raw and width > MAX_HEAD_START_FEATURES:
        yield (
            f"a head start takes at most {MAX_HEAD_START_FEATURES:,} features, and a linear model "
            f"of this data has {width:,} or more: set head_start: false"
        )
