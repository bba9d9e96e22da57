"""The `fed-lab` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import fed_lab
from fed_common import command
from fed_common.command import JSON, SET, VERSION
from fed_common.logs import printable

app = command.new_app()

STUDY = Annotated[str, typer.Argument(metavar="STUDY", help="A preset's name or a YAML file.")]
DATA = Annotated[
    Path | None,
    typer.Option(metavar="DIR_OR_TABLE", help="The records to deal. Default: embedded data."),
]
TEST = Annotated[
    Path | None,
    typer.Option(metavar="DIR_OR_TABLE", help="A test set, held by a site that only evaluates."),
]
SITES = Annotated[int | None, typer.Option(help="How many sites, from 3 to 20. Default: 5.")]
SPLIT = Annotated[
    str | None,
    typer.Option(
        metavar="HOW",
        help="iid (default), dirichlet:0.5, volume:10, quality or by:COLUMN. Join some with '+'.",
    ),
]
SEED = Annotated[
    int | None, typer.Option(help="For the deal and the training. Default: the study's, 0.")
]


class Baselines(StrEnum):
    all = "all"
    pooled = "pooled"
    none = "none"


@app.callback(no_args_is_help=True)
def _lab(version: VERSION = False) -> None:
    """Try a study on one machine, with a real server and real sites.

    Example: fed-lab run brain-tumor
    """


@app.command()
def run(
    study: STUDY,
    data: DATA = None,
    test: TEST = None,
    sites: SITES = None,
    split: SPLIT = None,
    seed: SEED = None,
    settings: SET = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Default: a new folder in ./runs.")
    ] = None,
    gallery: Annotated[bool, typer.Option(help="Show some test records in the report.")] = True,
    json: JSON = False,
) -> None:
    """Run one study, and write its model and report.

    Example: fed-lab run heart --data train.csv --test test.csv --split by:site --out RUN
    """
    done = fed_lab.run(
        study,
        data,
        test=test,
        sites=sites,
        split=split,
        seed=seed,
        settings=settings or (),
        out=out,
        gallery=gallery,
    )
    if json:
        print((done.folder / "summary.json").read_text(encoding="utf-8"), end="")
        return
    if done.summary["test"]:
        print(_test_line(done.summary))
    if done.summary["model_sha256"]:
        print(printable(f"Model:  {done.model}"))
    print(printable(f"Report: {done.report}"))


def _test_line(summary: dict[str, Any]) -> str:
    from fed_common.report.wording import counted, label, shown

    test, best = summary["test"], summary["best_round"]
    figures = [
        f"{label(metric)} {shown(metric, test[metric])}"
        for metric in ("accuracy", "f1", "auroc")
        if test.get(metric) is not None
    ]
    records = counted(
        test["records"], "synthetic " * summary["synthetic"] + "record", test["noised"]
    )
    model = {None: "the model", 0: "the head start"}.get(best, f"round {best}")
    return f"Test of {model} on {records}: {', '.join(figures)}"


@app.command()
def compare(
    study: STUDY,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Give it again to resume.")],
    data: DATA = None,
    test: TEST = None,
    sites: SITES = None,
    split: SPLIT = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="A key of the study, split or sites. Repeatable."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many seeds to run.")] = 3,
    seed: Annotated[int | None, typer.Option(help="The first seed. Default: the study's.")] = None,
    settings: SET = None,
    baselines: Annotated[
        Baselines, typer.Option(help="all: the pooled data, and each site alone.")
    ] = Baselines.all,
) -> None:
    """Is federating worth it? Run the federation beside the pooled data and each site alone.

    Example: fed-lab compare heart --vary training.proximal_mu=0,0.1 --out comparison
    """
    from fed_lab.compare.grid import grid_of
    from fed_lab.compare.trials import run_comparison

    cells = grid_of(study, settings or (), vary or (), split, sites)
    for table in run_comparison(
        cells, settings or (), data, test, seed, seeds, baselines.value, out
    ):
        command.print_table(table)
        print()
    print(printable(f"Report: {out / 'report.html'}\nEvery run: {out / 'results.csv'}"))


@app.command()
def sample(
    study: STUDY,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives other patients.")] = 0,
    records: Annotated[int | None, typer.Option(help="Default: some hundreds.")] = None,
    settings: SET = None,
) -> None:
    """Write the study's embedded data as files, for a site to read as its own.

    Example: fed-lab sample brain-tumor --out uto-data --seed 1
    """
    from fed_common.study.load import load_study
    from fed_lab.sample.folder import write_sample

    written = write_sample(load_study(study, settings or ()).data, out, seed=seed, records=records)
    print(printable(f"Wrote {written.records:,} records to {out}: {written.source}."))


def main() -> None:
    command.run(app, "FEDWARD_LAB")
