"""The study: one contract that the server and every site read alike."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fed_common.study import combinations, private_fit
from fed_common.study.data import Data
from fed_common.study.evidence import Evidence
from fed_common.study.privacy import Privacy
from fed_common.study.section import AnyCase, Section
from fed_common.study.strategy import Strategy
from fed_common.study.training import Model, Training
from fed_common.wire.names import MAX_SITES, SITE_NAME

SiteName = Annotated[str, AnyCase, Field(pattern=SITE_NAME)]


class Study(Section):
    format: Literal[1] = 1
    """The version of the study format."""
    name: str = Field(min_length=1, max_length=100)
    """What status pages and reports call the study."""
    description: str = Field("", max_length=2000)
    """The purpose, in words that sites read before they consent."""
    goal: Annotated[Literal["train", "statistics", "evaluate"], AnyCase] = "train"
    """Train a model, only count the records, or only score the model in `model.weights`."""
    data: Data
    model: Model
    rounds: int = Field(20, ge=0, le=100_000)
    """How many times the sites train and the server sums."""
    head_start: bool = False
    """Solve for the classifier on frozen features first, as round 0."""
    training: Training = Training()
    strategy: Strategy = Strategy()
    privacy: Privacy = Privacy()
    evidence: Evidence = Evidence()
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes starting weights, batches and, without DP, the splits. It never touches noise."""
    min_sites: int = Field(3, ge=1, le=MAX_SITES)
    """The fewest sites in any sum."""
    sites: tuple[SiteName, ...] | None = Field(None, max_length=MAX_SITES)
    """The only sites that may take part; null admits every invited site."""
    test_site: SiteName | None = None
    """An evaluation-only site that holds the test set. The hospitals then split 85/15."""

    @property
    def private(self) -> bool:
        return self.privacy.epsilon is not None

    @property
    def test_round(self) -> int:
        """The round number under which the one test is summed."""
        return self.rounds + 1

    @model_validator(mode="after")
    def _can_finish(self) -> Self:
        if self.goal == "train" and self.rounds == 0 and not self.head_start:
            raise ValueError("with rounds: 0 and no head start, nothing would be trained")
        if self.sites is not None and len(set(self.sites) - {self.test_site}) < self.min_sites:
            raise ValueError(f"`sites` names fewer hospitals than min_sites ({self.min_sites})")
        self.evidence.refuse_unfit(len(self.data.classes))
        combinations.refuse_unfit(self)
        private_fit.refuse_unfit(self)
        return self


def digest_of(text: str) -> str:
    """What a site consents to: the study exactly as `model_dump_json` wrote it for the wire."""
    return hashlib.sha256(text.encode()).hexdigest()
