"""The ledger as the site's staff read it: what is spent, against the lifetime budget."""

import math
from typing import TypedDict

from fed_common.database import Database
from fed_common.errors import FedwardError

UNLIMITED = "unlimited"
"""The epsilon of a study without DP. JSON has no infinity."""


class Amount(TypedDict):
    epsilon: float | str
    delta: float


class Spending(TypedDict):
    spent: Amount
    budget: Amount | None
    left: Amount | None
    policy_error: str | None


def amount(epsilon: float, delta: float) -> Amount:
    shown = UNLIMITED if math.isinf(epsilon) else round(max(epsilon, 0.0), 9)
    return {"epsilon": shown, "delta": round(max(delta, 0.0), 15)}


def read_spending(state: Database) -> Spending:
    from fed_client.policy import read_policy  # It brings pydantic with it.

    epsilon, delta = state.run("SELECT total(epsilon), total(delta) FROM ledger")[0]
    now = Spending(spent=amount(epsilon, delta), budget=None, left=None, policy_error=None)
    try:
        policy = read_policy(state.folder)
    except FedwardError as error:
        now["policy_error"] = str(error)
        return now
    if policy.lifetime_epsilon is not None and not policy.evaluation_only:
        now["budget"] = amount(policy.lifetime_epsilon, policy.lifetime_delta)
        now["left"] = amount(
            max(policy.lifetime_epsilon - epsilon, 0.0), policy.lifetime_delta - delta
        )
    return now


def shown(cost: Amount | None) -> str:
    if cost is None:
        return "nothing"
    if cost["epsilon"] == UNLIMITED:
        return "unlimited (no DP)"
    return f"epsilon {cost['epsilon']:g}, delta {cost['delta']:g}"


def in_words(now: Spending) -> str:
    lines = [f"Privacy spent so far: {shown(now['spent'] if now['spent']['epsilon'] else None)}"]
    if now["policy_error"]:
        lines.append(f"The policy cannot be read, so nothing is sent. {now['policy_error']}")
    elif now["budget"]:
        lines.append(f"Lifetime budget:      {shown(now['budget'])}")
        lines.append(f"Left:                 {shown(now['left'])}")
    else:
        lines.append("Lifetime budget:      none is set (lifetime_epsilon in the policy)")
    return "\n".join(lines)
