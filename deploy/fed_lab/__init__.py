"""A whole federation on one machine: a real server and real sites, for trying studies out."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fed_common.study.schema import Study
    from fed_lab.launch import Run


def run(
    study: "str | Path | Study",
    data: str | Path | None = None,
    *,
    test: str | Path | None = None,
    sites: int | None = None,
    split: str | None = None,
    seed: int | None = None,
    settings: Iterable[str] = (),
    out: str | Path | None = None,
    gallery: bool = True,
    quiet: bool = False,
) -> "Run":
    """What `fed-lab run` does. `settings` are KEY=VALUE, as for --set. Raises FedwardError."""
    from fed_lab.launch import launch  # NumPy and the rest would slow `fed-lab --help`.

    data, test, out = (None if path is None else Path(path) for path in (data, test, out))
    return launch(
        study,
        list(settings),
        data=data,
        test=test,
        sites=sites,
        split=split,
        seed=seed,
        out=out,
        gallery=gallery,
        quiet=quiet,
    )
