"""The privacy that a site has spent. A study is charged in full at consent, and never refunded."""

import math
import time

from fed_client.policy import Policy
from fed_client.refusal import Refuse
from fed_common.database import Database
from fed_common.study.schema import Study
from fed_common.wire.codes import SiteCode

_ROUNDING = 1 + 1e-12  # So that 0.1 + 0.2 fits a budget of 0.3.


def cost_of(study: Study) -> tuple[float, float]:
    epsilon = study.privacy.epsilon
    return (math.inf, 0.0) if epsilon is None else (epsilon, study.privacy.delta)


def is_charged(state: Database, number: int) -> bool:
    return state.row("SELECT 1 FROM ledger WHERE study = ?", number) is not None


def require_budget(state: Database, number: int, study: Study, policy: Policy) -> None:
    """Also for a study that is already charged, so that lowering the budget stops it."""
    if policy.lifetime_epsilon is None or policy.evaluation_only:
        return
    others = state.run("SELECT epsilon, delta FROM ledger WHERE study != ?", number)
    epsilon, delta = (sum(column) for column in zip(cost_of(study), *others, strict=True))
    if epsilon > policy.lifetime_epsilon * _ROUNDING or delta > policy.lifetime_delta * _ROUNDING:
        total = f"it would bring the total to epsilon {epsilon:g}, delta {delta:g}"
        if math.isinf(epsilon):
            total = f"{'an earlier' if study.private else 'a'} study without DP counts as unlimited"
        raise Refuse(
            SiteCode.OVER_BUDGET,
            f"{total}, and the budget is epsilon {policy.lifetime_epsilon:g}, "
            f"delta {policy.lifetime_delta:g}",
        )


def charge(state: Database, number: int, study: Study, policy: Policy) -> None:
    """A test site has no budget, but its scores carry no noise, and the ledger says so."""
    epsilon, delta = (math.inf, 0.0) if policy.evaluation_only else cost_of(study)
    with state.transaction():
        require_budget(state, number, study, policy)
        state.run("INSERT INTO ledger VALUES (?, ?, ?, ?)", number, time.time(), epsilon, delta)
        state.audit("consented", study=number, epsilon=f"{epsilon:g}", delta=f"{delta:g}")
