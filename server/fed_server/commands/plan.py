"""`fed-server plan`: the page for an ethics board."""

from fed_common.command import SET, STUDY


def plan(
    study: STUDY,
    settings: SET = None,
) -> None:
    """Print what a study takes from each hospital, who sees it, and what is not covered.

    Example: fed-server plan heart --set privacy.epsilon=8
    """
    from fed_common.study.load import load_study
    from fed_common.study.plan_page import plan_page

    print(plan_page(load_study(study, settings or ())))
