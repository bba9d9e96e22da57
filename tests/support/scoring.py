"""Made-up models and sites, for tests of scores and of what is reported from them."""

from collections import Counter

import numpy as np

from fed_common.intervals import estimate
from fed_common.scores import ScoreSheet
from fed_common.study.schema import Study


def study_of(classes=2, **keys):
    names = ["healthy", "disease"] if classes == 2 else [f"grade {n}" for n in range(classes)]
    data = {"kind": "images", "classes": names, **keys.pop("data", {})}
    return Study.model_validate(
        {"name": "trial", "data": data, "model": {"name": "resnet18"}, **keys}
    )


def draw_logits(random, records, shares=(0.5, 0.5), skill=1.5):
    """Logits and labels. The logits are calibrated once they are multiplied by `skill`."""
    labels = random.choice(len(shares), records, p=shares)
    logits = random.normal(size=(records, len(shares))) + skill * np.eye(len(shares))[labels]
    return (logits + np.log(shares) / skill).astype(np.float32), labels


def summed_scores(study, logits, labels, *, test=True, noise=0.0, random=None, sites=3, **keys):
    """Scores as the server reads them: tallied at several sites, rounded, and added."""
    sheet = ScoreSheet(study, test=test, private=noise > 0)
    subgroups = keys.pop("subgroups", np.zeros((len(labels), 0), dtype=int))
    total = random.normal(0, noise, sheet.size) if noise else np.zeros(sheet.size)
    for rows in np.array_split(np.arange(len(labels)), sites):
        vector = sheet.tally(logits[rows], labels[rows], subgroups[rows], **keys)
        total += np.round(vector * 2**20) / 2**20
    return sheet.read(total, noise)


def coverage(random, trials, records, shares=(0.5, 0.5), skill=1.5, noise=0.0, copies=1):
    """For each metric, the share of simulated test sets whose interval holds the true value."""
    study = study_of(len(shares))
    logits, labels = draw_logits(random, 400_000, shares, skill)
    truth = summed_scores(study, skill * logits, labels, test=False).summary()
    patients = np.repeat(np.arange(records), copies)
    held = Counter()
    for _ in range(trials):
        logits, labels = draw_logits(random, records, shares, skill)
        logits, labels = skill * logits[patients], labels[patients]
        keys = {"noise": noise, "random": random, "sites": 1, "patients": patients.astype(str)}
        for name, each in estimate(summed_scores(study, logits, labels, **keys), by_class=False)[
            0
        ].items():
            held[name] += each.low <= truth[name] <= each.high
    return {name: count / trials for name, count in held.items()}
