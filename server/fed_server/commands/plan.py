"""`fed-server plan`: the page for an ethics board."""

from typing import Annotated

import typer

from fed_common.command import SET


def plan(
    study: Annotated[str, typer.Argument(help="A preset's name or a study's YAML file.")],
    settings: SET = None,
) -> None:
    """Print what a study takes from each hospital, who sees it, and what is not covered.

    Example: fed-server plan heart --set privacy.epsilon=8
    """
    from fed_common.study.load import load_study
    from fed_common.study.plan_page import plan_page

    print(plan_page(load_study(study, settings or ())))
