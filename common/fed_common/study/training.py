"""The `model` and `training` sections: what each site trains, and how."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fed_common.study.section import AnyCase, Section

# No ':' or '/', with which timm would read a name as a place to fetch from.
PlainName = Annotated[str, AnyCase, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}$")]


class Model(Section):
    name: PlainName
    """A built-in model, a timm classifier, or a plug-in that every site has installed."""
    pretrained: bool = True
    weights: Path | None = Field(None, exclude=True)
    """A file of starting weights on the coordinator's machine. The path is never sent."""
    dropout: float = Field(0.0, ge=0, lt=1)


class Training(Section):
    loss: PlainName = "cross-entropy"
    optimizer: Annotated[Literal["adam", "sgd"], AnyCase] = "adam"
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    epochs: int = Field(1, ge=1, le=1000)
    batch_size: int = Field(32, ge=1, le=65_536)
    proximal_mu: float = Field(0.0, ge=0)
    """FedProx: the loss gains (μ/2)‖w − w_global‖²."""
    patience: int | None = Field(None, ge=1)
    """Stop once validation loss has not fallen for this many rounds."""
