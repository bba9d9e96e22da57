"""A finished study, with made-up logits in place of training."""

import numpy as np

from fed_common.decision import choose_decision
from fed_common.outcome import Outcome, RoundRecord, Sheet
from fed_common.scores import ScoreSheet
from fed_common.study import statistics
from fed_server.selection import best_round, round_metrics
from support.scoring import draw_logits

SIZES = {"huh": 40, "ktt": 60, "swa": 90, "uto": 120}


def outcome_of(study, sizes=SIZES, noise=0.0, levels=None):
    """Each site has `sizes` validation and test records. `levels(site, n)` gives its subgroups."""
    random = np.random.default_rng(0)
    classes = len(study.data.classes)
    shares = np.full(classes, 1 / classes)

    def summed(vectors, named=study.evidence.by_site):
        noised = {site: random.normal(vector, noise) for site, vector in vectors.items()}
        return Sheet(sum(noised.values()), tuple(noised), noise, noised if named else {})

    def scored(skill, test, decision=None):
        sheet, vectors = ScoreSheet(study, test=test, private=study.private), {}
        for seed, (site, size) in enumerate(sizes.items()):
            own = np.random.default_rng([seed, test])
            logits, labels = draw_logits(own, size, shares, skill)
            groups = study.data.subgroups.values()
            drawn = [own.integers(len(group.levels), size=size) for group in groups]
            subgroups = levels(site, size) if levels else np.transpose(drawn)
            loss = (size / skill, size)
            vectors[site] = sheet.tally(logits, labels, subgroups, None, decision, loss)
        return summed(vectors)

    rounds, validations, decision = [RoundRecord(0, 1.0, list(sizes))], {}, None
    for round_ in range(1, study.rounds + 1) if study.goal == "train" else ():
        validations[round_] = scored(2.2 - 1.8 / round_, test=False)
        metrics = round_metrics(study, validations[round_])
        rounds.append(RoundRecord(round_, 1.0, list(sizes), list(sizes), *metrics, "fedavg"))
    validation = validations.get(best := best_round(study, rounds))
    if validation:
        sheet = ScoreSheet(study, test=False, private=study.private)
        decision = choose_decision(study, sheet.read(validation.values, noise * len(sizes) ** 0.5))
    moments = np.zeros((3, statistics.column_count(study)))
    counts = {
        site: statistics.pack(study, np.outer([5, 1, 1], size * shares).round(), moments)
        for site, size in sizes.items()
    }
    test = None if study.goal == "statistics" else scored(2.1, True, decision)
    cohort = summed(counts, named=False)
    return Outcome(study, "d" * 64, 0, 12.5, "ab12 cd34", rounds, cohort, best, validation, test)
