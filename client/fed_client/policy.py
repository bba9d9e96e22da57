"""What a site demands of every study, whoever approves it."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from fed_common.errors import FedwardError
from fed_common.files import write_whole
from fed_common.study.section import AnyCase, Section
from fed_common.study.yaml_file import parse_yaml, validated
from fed_common.wire.codes import SiteCode

if TYPE_CHECKING:  # `status` reads the policy, and should not wait for the whole schema.
    from fed_common.study.schema import Study

FILE = "policy.yaml"


class Policy(Section):
    min_sites: int = Field(3, ge=1)
    """The fewest sites in any sum that this site joins."""
    require_dp: bool = False
    """Decline studies without differential privacy."""
    lifetime_epsilon: float | None = Field(None, gt=0)
    """The most that all studies together may spend. A study without DP spends everything."""
    lifetime_delta: float = Field(1e-4, gt=0, lt=1)
    """The same for delta. It applies when lifetime_epsilon is set."""
    results_by_site: bool = True
    """Allow studies that show this site's scores under its name."""
    approve: Annotated[Literal["ask", "always"], AnyCase] = "ask"
    """With 'always', every study that passes this policy is approved unseen."""
    evaluation_only: bool = False
    """For a coordinator's own test set: score models alone, in the clear, and never train."""

    def objection(self, study: "Study", site: str) -> SiteCode | None:
        if self.evaluation_only != (study.test_site == site):
            return SiteCode.WRONG_ROLE
        if self.evaluation_only:
            return None
        if study.min_sites < self.min_sites:
            return SiteCode.TOO_FEW_SITES
        if self.require_dp and not study.private:
            return SiteCode.NEEDS_PRIVACY
        if study.evidence.by_site and not self.results_by_site:
            return SiteCode.NO_RESULTS_BY_SITE
        return None


def write_policy(folder: Path, policy: Policy) -> None:
    lines = ["# This site's policy. A change takes effect at once.\n"]
    for key, value in policy.model_dump().items():
        shown = "null" if value is None else str(value).lower()
        lines.append(f"# {Policy.model_fields[key].description}\n{key}: {shown}\n")
    write_whole(folder / FILE, "\n".join(lines).encode())


def read_policy(folder: Path) -> Policy:
    """A missing or empty file is an error, so that losing it never loosens the policy."""
    path = folder / FILE
    return _parsed(path, path.read_bytes() if path.exists() else b"")


@lru_cache(maxsize=4)
def _parsed(path: Path, content: bytes) -> Policy:
    if not content.strip():
        raise FedwardError(
            f"{path} is missing or empty.", "Restore it, or write `min_sites: 3` in it."
        )
    return validated(Policy, parse_yaml(content, str(path)), str(path))
