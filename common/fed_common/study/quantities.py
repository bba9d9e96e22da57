"""Every quantity that can leave a site, defined once: its layout, its ring and its sensitivity."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from fed_common.decision import Decision
from fed_common.models.layout import Layout
from fed_common.scores import ScoreSheet
from fed_common.study import head_start, statistics
from fed_common.study.plan import validated_rounds
from fed_common.study.schema import Study


@dataclass(frozen=True)
class Quantity:
    name: str
    meaning: str
    """What it holds, in words for an ethics board."""
    segments: tuple[int, ...] = ()
    """The length of each part. In an averaged quantity each part has a scale of its own."""
    averaged: bool = False
    """A weighted mean in the 32-bit ring, or else a plain sum in the 64-bit ring."""
    fraction_bits: int = 20
    """Binary places in the 64-bit ring. A site's values must stay below 2^(55 - places)."""
    once: bool = False
    """It is never skipped, or repeated for latecomers."""
    scores: bool = False
    """A study with `evidence.by_site` also discloses it under each site's name."""
    sensitivity: float | None = None
    """Under DP, how far one patient can move it (L2). None: it derives from noised values."""
    parts: tuple[str, ...] = ("training",)
    """The parts of a site's records that it reads."""
    inputs: Mapping[str, int] = field(default_factory=dict)
    """The length of each vector that the server sends with its request."""

    @property
    def size(self) -> int:
        return sum(self.segments)


_SCORES = "how many {} records of each class got each score from the model"
QUANTITIES = {
    entry.name: entry
    for entry in (
        Quantity(
            "statistics",
            "how many records there are of each class, and each feature's average and spread",
            fraction_bits=26,
            once=True,
            parts=statistics.PARTS,
        ),
        Quantity(
            "feature_means",
            "the average of each feature that the starting model finds in the training records",
            once=True,
        ),
        Quantity("feature_spreads", "how far those features lie from their average", once=True),
        Quantity(
            "head_start",
            "how the starting model's features vary with each other and with the classes, "
            "added up over the training records",
            fraction_bits=16,
            once=True,
        ),
        Quantity(
            "head_choice",
            "the total error of each candidate classifier on the validation records",
            once=True,
            parts=("validation",),
        ),
        Quantity("class_loss", "the model's total error on the training records of each class"),
        Quantity("update", "the change that local training made to the model", averaged=True),
        Quantity("distance", "one number: how far the site's change lies from the average change"),
        Quantity(
            "gradient",
            "the direction in which the model's error on the training records grows fastest",
            averaged=True,
        ),
        Quantity("validation", _SCORES.format("validation"), scores=True, parts=("validation",)),
        Quantity("test", _SCORES.format("test"), once=True, scores=True, parts=("test",)),
        Quantity("external_test", _SCORES.format("external test"), once=True, parts=("test",)),
    )
}
"""What holds of each quantity in any study. `quantity` adds its layout and sensitivity."""

_STRATEGY_ASKS = {"fedsgd": ("gradient",), "adaptive": ("update", "distance", "gradient")}


def quantities_in(study: Study, round_: int) -> tuple[str, ...]:
    """The names of all that a hospital may be asked for in a round, in order."""
    if round_ == study.test_round:
        return ("test",) if study.goal != "statistics" and study.test_site is None else ()
    if study.goal != "train":
        return ("statistics",) if round_ == 0 else ()
    if not 0 <= round_ <= study.rounds:
        return ()
    asked = training_quantities(study) if round_ else opening_quantities(study)
    if study.private and round_ not in validated_rounds(study):
        return asked
    return (*asked, "validation")


def opening_quantities(study: Study) -> tuple[str, ...]:
    """What round 0 asks for before its validation."""
    if study.goal != "train" or not study.head_start:
        return ("statistics",)
    if study.private:
        return ("statistics", "feature_means", "feature_spreads", "head_start")
    return ("statistics", "head_start", "head_choice")


def training_quantities(study: Study) -> tuple[str, ...]:
    """What each later round may ask for before its validation."""
    first = ("class_loss",) if study.training.loss == "fediic" else ()
    return first + _STRATEGY_ASKS.get(study.strategy.name, ("update",))


def sensitivity(study: Study, name: str) -> float | None:
    """How far one patient can move a vector that is noised as a whole. It needs no model.

    None for what is not: DP-SGD noises each step behind an update or a gradient.
    """
    if not study.private:
        return None
    if name in ("validation", "test"):
        return _score_sheet(name, study)[1]
    return {
        "statistics": statistics.sensitivity(study),
        "feature_means": math.hypot(1.0, head_start.DIAL_GAIN),
        "feature_spreads": math.hypot(1.0, head_start.DIAL_GAIN),
        "head_start": math.sqrt(2),
    }.get(name)


def quantity(name: str, study: Study, layout: Layout, round_: int) -> Quantity:
    """A quantity as it is in one round of one study. An unknown name is a KeyError."""
    segments, inputs = _SHAPES[name](study, layout, round_)
    return replace(
        QUANTITIES[name], segments=segments, inputs=inputs, sensitivity=sensitivity(study, name)
    )


def learnt(layout: Layout, round_: int) -> Layout:
    """The tensors that gradients move in a round, and so the layout of a control variate."""
    return Layout(tuple(t for t in layout.moving(round_).tensors if t.role == "weight"))


Shape = tuple[tuple[int, ...], dict[str, int]]


def _gradient(study: Study, layout: Layout, round_: int) -> Shape:
    inputs = {"model": layout.size}
    if study.training.loss == "fediic":
        inputs["class_loss"] = len(study.data.classes)
    return layout.moving(round_).sizes, inputs


def _update(study: Study, layout: Layout, round_: int) -> Shape:
    segments, inputs = _gradient(study, layout, round_)
    if study.strategy.name != "scaffold":
        return segments, inputs
    # One sum, so that no site is in the model's step and missing from the variate's.
    control = learnt(layout, round_)
    return segments + control.sizes, inputs | {"control": control.size}


def _feature_moment(study: Study, layout: Layout, round_: int) -> Shape:
    return (head_start.feature_count(layout), 2), {"model": layout.size}


def _head_choice(study: Study, layout: Layout, round_: int) -> Shape:
    classes, heads = len(study.data.classes), len(head_start.penalties(study))
    return (heads * len(head_start.temperatures(study)) * classes,), {
        "model": layout.size,
        "heads": heads * (head_start.feature_count(layout) + 1) * classes,
        "prior": classes,
    }


def _score_sheet(name: str, study: Study) -> tuple[int, float]:
    private = study.private and name != "external_test"
    sheet = ScoreSheet(study, test=name != "validation", private=private)
    return sheet.size, sheet.sensitivity


def _scores(name: str) -> Callable[[Study, Layout, int], Shape]:
    def shape(study: Study, layout: Layout, round_: int) -> Shape:
        inputs = {"model": layout.size}
        if name != "validation":
            inputs["decision"] = len(Decision.plain(study).to_array())
        return (_score_sheet(name, study)[0],), inputs

    return shape


_SHAPES: dict[str, Callable[[Study, Layout, int], Shape]] = {
    "statistics": lambda study, layout, _: (statistics.segments(study), {}),
    "feature_means": _feature_moment,
    "feature_spreads": _feature_moment,
    "head_start": lambda study, layout, _: (
        head_start.segments(study, layout),
        {"model": layout.size},
    ),
    "head_choice": _head_choice,
    "class_loss": lambda study, layout, _: (
        (len(study.data.classes),) * 2,
        {"model": layout.size},
    ),
    "update": _update,
    "distance": lambda _, layout, round_: ((1,), {"average": layout.moving(round_).size}),
    "gradient": _gradient,
    "validation": _scores("validation"),
    "test": _scores("test"),
    "external_test": _scores("external_test"),
}
