"""The `model` and `training` sections: what each site trains, and how."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fed_common.study.section import AnyCase, Section

STAGES = 4
"""Every backbone is cut into this many stages, so that a study can change its model by name."""

# No ':' or '/', with which timm would read a name as a place to fetch from.
PlainName = Annotated[str, AnyCase, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}$")]
Summary = Annotated[
    Literal["first", "last", "mean", "min", "max", "deviation", "last-deviation", "ever"], AnyCase
]
_Side = Annotated[int, Field(ge=0, le=8)]
_Grids = tuple[_Side, _Side, _Side, _Side]
_Units = Annotated[int, Field(ge=1, le=8192)]


class Pooling(Section):
    """Which features of an image the classifier sees.

    Each list has one number per stage: the side of the grid over which that stage's channels
    are pooled. 1 pools the whole image, 2 each quarter, and 0 leaves the stage out.
    """

    mean: _Grids = (1, 1, 1, 1)
    """Grids for each channel's mean."""
    max: _Grids = (0, 0, 0, 0)
    """Grids for each channel's largest value, which a small lesion moves more than the mean."""
    std: _Grids = (0, 0, 0, 0)
    """Grids for each channel's standard deviation."""

    @property
    def depth(self) -> int:
        """The last stage that is used. Later ones are cut off, and cost nothing."""
        grids = zip(self.mean, self.max, self.std, strict=True)
        return max((stage for stage, sides in enumerate(grids, 1) if any(sides)), default=0)

    @model_validator(mode="after")
    def _pools_something(self) -> Self:
        if not self.depth:
            raise ValueError("every grid is 0, which leaves no features: set one to 1")
        return self


class Model(Section):
    name: PlainName
    """A built-in model, a timm classifier, or a plug-in that every site has installed."""
    pretrained: bool = True
    """Whether an image model starts from its published weights, which the server fetches."""
    weights: Path | None = Field(None, exclude=True)
    """A file of starting weights on the coordinator's machine: published weights, or an earlier
    study's model. The path is never sent."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout before the classifier, and after each layer of `mlp`, `lstm` and `gru`."""
    output: Annotated[Literal["softmax", "sigmoid"], AnyCase] = "softmax"
    """With two classes, `sigmoid` has one output. More classes, and FedIIC, have one each."""
    hidden: tuple[_Units, ...] = Field((64,), min_length=1, max_length=8)
    """The units in each layer of `mlp`, `lstm` and `gru`."""
    masks: bool | None = None
    """Whether the model also sees which values are missing; null means for events only."""
    summaries: tuple[Summary, ...] | None = Field(None, min_length=1, max_length=8)
    """Each variable's summaries over time. `linear` and `mlp` see only these (null: last and
    mean); the classifier of `lstm` and `gru` sees them beside the last state (null: none).
    `deviation` is the mean distance from the usual value, for what is bad both high and low;
    `last-deviation` is the last such distance, and `ever` says whether it was measured at all."""
    squash: float | None = Field(None, gt=0)
    """Tames outliers: a value z standard deviations from the mean becomes squash·tanh(z/squash)."""
    pooling: Pooling | None = None
    """An image model's features; null means every stage's mean with a head start, and the
    architecture's own last layer without one."""

    def pooled(self, head_start: bool) -> Pooling | None:
        return self.pooling or (Pooling() if head_start else None)


class Freeze(Section):
    """Which of the backbone's four stages keep their weights. The stem is part of the first."""

    stages: int = Field(0, ge=0, le=STAGES)
    """How many stages are frozen at first; 4 trains only the classifier."""
    rounds: int | None = Field(None, ge=0)
    """For how many rounds; null means throughout."""
    then: int = Field(0, ge=0, le=STAGES)
    """How many of them stay frozen after those rounds."""


class Augment(Section):
    """Random changes to each training image."""

    flip: bool = False
    """Mirror half of the images from left to right."""
    rotation: float = Field(0.0, ge=0, le=180)
    """The largest rotation either way, in degrees."""
    zoom: float = Field(0.0, ge=0, le=0.5)
    """The largest change of scale either way, as a share of the image."""
    shift: float = Field(0.0, ge=0, le=0.5)
    """The largest shift along each axis, as a share of the image."""


class Tversky(Section):
    """The loss 1 − TP / (TP + α·FP + β·FN), with β = 1 − α."""

    alpha: float = Field(0.3, gt=0, lt=1)
    """The cost of a false positive."""
    personalised: bool = False
    """Each site takes its own share of positives as α, kept within 0.05 to 0.95."""
    swapped: bool = False
    """Exchange α and β, as the code of TVFed-P's authors does."""


class Training(Section):
    loss: PlainName = "cross-entropy"
    """`cross-entropy`, `focal`, `dice`, `tversky`, `fediic`, or a plug-in."""
    class_weights: bool = False
    """For `cross-entropy` and `focal`: each class that a site has counts equally there."""
    prior_correction: bool = False
    """For `cross-entropy` and `focal`: add the log of each class's share at the site to its logit
    while training, so that a site's own prevalence does not pull on the shared model."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """For `cross-entropy`: the share of each label that is spread over all classes."""
    focal_gamma: float = Field(2.0, ge=0, le=10)
    """For `focal`: how strongly easy records are discounted."""
    tversky: Tversky = Tversky()
    optimizer: Annotated[Literal["adam", "sgd"], AnyCase] = "adam"
    """Each site's optimiser, which starts afresh every round."""
    learning_rate: float = Field(1e-3, gt=0)
    """The rate in round 1. Unless the data are images, a study that gives none gets 0.03 for
    `linear` and 0.003 for `mlp`, `lstm` and `gru`. Wide data get less: at most 1 / the number of
    input columns, though never under 0.001."""
    rate_decay: float = Field(1.0, gt=0, le=1)
    """The factor by which the rate falls each round."""
    momentum: float = Field(0.0, ge=0, lt=1)
    """For `sgd`."""
    weight_decay: float = Field(1e-4, ge=0)
    """The gradient gains this times the weights."""
    max_gradient_norm: float | None = Field(None, gt=0)
    """A batch's gradient is scaled down to this length; null leaves it as it is."""
    epochs: int = Field(1, ge=1, le=1000)
    """Passes over a site's training records in each round."""
    batch_size: int = Field(32, ge=1, le=65_536)
    """The most records, or slices of volumes, in one step."""
    proximal_mu: float = Field(0.0, ge=0)
    """FedProx: the loss gains (μ/2)‖w − w_global‖²."""
    freeze: Freeze = Freeze()
    batch_norm: Annotated[Literal["auto", "frozen", "updated"], AnyCase] = "auto"
    """Whether BatchNorm's running statistics follow the sites' data. `auto` freezes them after a
    head start, which relies on them. Differential privacy and FedSGD always freeze them."""
    augment: Augment = Augment()
    precision: Annotated[Literal["auto", "bfloat16", "float32"], AnyCase] = "auto"
    """`bfloat16` trains image models in that format where the hardware has it, and `auto` does so
    unless there is a head start. Validation, tests and predictions are always in float32."""
    patience: int | None = Field(None, ge=1)
    """Stop once validation loss has not fallen for this many rounds."""

    def rate_in(self, round_: int) -> float:
        return self.learning_rate * self.rate_decay ** (round_ - 1)
