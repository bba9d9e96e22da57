"""From `--vary KEY=A,B` to one checked study for each combination."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from fed_common.errors import FedwardError
from fed_common.study.load import load_study
from fed_common.study.schema import Study
from fed_lab.federation import for_the_lab
from fed_lab.splits import parse_split, refuse_unfit

MAX_VARIANTS = 200


@dataclass(frozen=True)
class Variant:
    varied: dict[str, str]
    study: Study
    split: str | None
    sites: int | None

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.varied.items())


def grid_of(
    named: str, settings: Sequence[str], vary: Sequence[str], split: str | None, sites: int | None
) -> list[Variant]:
    """Every variant is checked here, so that a misspelt last value does not wait for hours."""
    axes = dict(map(_axis, vary))
    if len(axes) < len(vary):
        raise FedwardError("--vary names one key twice.", "List all its values once: KEY=A,B,C")
    if "seed" in axes:
        raise FedwardError("Every variant already runs on several seeds.", "Use --seeds.")
    if (size := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise FedwardError(f"The grid has {size:,} variants.", f"Keep it to {MAX_VARIANTS}.")
    variants = []
    for values in product(*axes.values()):
        varied = dict(zip(axes, values, strict=True))
        changes = [
            f"{key}={value}" for key, value in varied.items() if key not in ("split", "sites")
        ]
        study = load_study(named, [*settings, *changes])
        if study.goal != "train":
            raise FedwardError(
                f"A study with the goal {study.goal} trains nothing to compare.",
                "Use `fed-lab run`.",
            )
        own_split = varied.get("split", split)
        own_sites = _count(varied["sites"]) if "sites" in varied else sites
        refuse_unfit(parse_split(own_split or "iid"), own_sites, study)
        variants.append(Variant(varied, for_the_lab(study, tested=True), own_split, own_sites))
    return variants


def _axis(typed: str) -> tuple[str, list[str]]:
    """A comma inside brackets belongs to its value, as in model.hidden=[64],[64,32]."""
    key, _, listed = typed.partition("=")
    values, depth = [""], 0
    for letter in listed:
        depth += (letter in "[{") - (letter in "]}")
        if letter == "," and depth == 0:
            values.append("")
        else:
            values[-1] += letter
    values = [value.strip() for value in values]
    if not key.strip() or not all(values):
        raise FedwardError(
            f"--vary {typed} is not KEY=A,B.", "For example: --vary strategy.name=fedavg,fedavgm"
        )
    return key.strip().lower(), list(dict.fromkeys(values))


def _count(typed: str) -> int:
    if not typed.isdecimal():
        raise FedwardError(f"'{typed}' is not a number of sites.", "For example: --vary sites=3,10")
    return int(typed)
