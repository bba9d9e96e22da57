"""Which round's model to keep, and when more rounds are no use."""

from math import hypot, inf

from fed_common.decision import choose_decision
from fed_common.outcome import Metrics, RoundRecord, Sheet
from fed_common.scores import ScoreSheet
from fed_common.study.schema import Study


def round_metrics(study: Study, validation: Sheet) -> tuple[Metrics, dict[str, Metrics]]:
    """A round's metrics, overall and by site, at the threshold that its model would be given."""
    sheet = ScoreSheet(study, test=False, private=study.private)
    scores = sheet.read(validation.values, validation.summed_noise)
    decision = choose_decision(study, scores)
    decided = scores.at(decision)
    by_site = {
        site: sheet.read(vector, validation.noise).summary(decision)
        for site, vector in validation.by_site.items()
    }
    return decided.summary() | {"f1_deviation": decided.f1_deviation}, by_site


def best_round(study: Study, rounds: list[RoundRecord]) -> int | None:
    """The winner among the rounds that one set of sites validated; None if there are none.

    Other sites mean other patients, so the sets are never compared on their metrics. The set
    that validated the most rounds decides, or else the larger, or else the later.
    """
    if not (groups := _by_validators(rounds)):
        return None
    group = max(groups, key=lambda each: (len(each), len(each[0].validators), each[-1].round))
    return _winner(study, group).round


def contenders(study: Study, rounds: list[RoundRecord]) -> set[int]:
    """The rounds whose models could still be chosen."""
    groups = _by_validators(rounds)
    if study.private:  # Each of the few checkpoints will be held against a last one yet to come.
        return {record.round for group in groups for record in group}
    return {_winner(study, group).round for group in groups}


def should_stop(study: Study, rounds: list[RoundRecord]) -> bool:
    """Whether the latest validators' loss has not fallen for `training.patience` rounds."""
    if study.training.patience is None or not (groups := _by_validators(rounds)):
        return False
    losses = [_loss(record) for record in max(groups, key=lambda each: each[-1].round)]
    since_lowest = len(losses) - 1 - losses.index(min(losses))
    return min(losses) < inf and since_lowest >= study.training.patience


def _by_validators(rounds: list[RoundRecord]) -> list[list[RoundRecord]]:
    groups: dict[frozenset[str], list[RoundRecord]] = {}
    for record in rounds:
        if record.metrics:
            groups.setdefault(frozenset(record.validators), []).append(record)
    return list(groups.values())


def _winner(study: Study, group: list[RoundRecord]) -> RoundRecord:
    last = group[-1]
    if study.private:
        group = [last, *(record for record in group if _clearly_beats(record, last))]
    return max(group, key=lambda record: (_f1(record), -_loss(record), record.round))


def _clearly_beats(record: RoundRecord, other: RoundRecord) -> bool:
    """By two standard deviations of the noise in the difference."""
    noise = hypot(*(each.metrics.get("f1_deviation") or 0 for each in (record, other)))
    return _f1(record) - _f1(other) > 2 * noise


def _f1(record: RoundRecord) -> float:
    return round(record.metrics.get("f1") or 0, 9)


def _loss(record: RoundRecord) -> float:
    loss = record.metrics.get("loss")
    return inf if loss is None else loss
