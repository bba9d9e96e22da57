"""The true F1 of three thresholds, on made-up scores: `python tests/bench/thresholds.py`."""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import norm
from sklearn.metrics import precision_recall_curve

sys.path.insert(0, str(Path(__file__).parents[1]))

from fed_common.decision import choose_decision
from support.scoring import study_of, summed_scores

# Validation records, share of positives, each class's mean and sd of log-odds, and DP noise.
CASES = {
    "140 records, calibrated": (140, 0.55, (-1.2, 1.7), (1.6, 1.7), 0),
    "70 records, nearly separated": (70, 0.5, (-8, 3), (8, 3), 0),
    "300 records, off-centre": (300, 0.5, (-2, 2), (7, 2), 0),
    "400 records, unequal spreads": (400, 0.75, (-5, 3), (6, 1.5), 0),
    "400 records, rare class": (400, 0.14, (-2.6, 1.4), (-0.6, 1.4), 0),
    "140 records, barely spread": (140, 0.5, (0.29, 0.01), (0.31, 0.01), 0),
    "140 records, calibrated, noise 3": (140, 0.55, (-1.2, 1.7), (1.6, 1.7), 3),
    "400 records, nearly separated, noise 3": (400, 0.7, (-3, 1.5), (3, 1.5), 3),
    "400 records, off-centre, noise 3": (400, 0.7, (-1, 1), (3, 1), 3),
    "600 records, rare class, noise 3": (600, 0.14, (-2.6, 1.4), (-0.6, 1.4), 3),
}


def true_f1(cuts, share, negative, positive):
    found, false = share * norm.sf(cuts, *positive), (1 - share) * norm.sf(cuts, *negative)
    return 2 * found / (share + found + false)


def cuts_of(random, records, share, negative, positive, noise):
    """Fedward's cut, and the one at the peak of F1 on the exact validation scores."""
    labels = (random.random(records) < share).astype(int)
    scores = random.normal(*np.array([negative, positive])[labels].T)
    logits, study = np.stack([0 * scores, scores], axis=1), study_of()
    summed = summed_scores(study, logits, labels, test=False, noise=noise, random=random, sites=1)
    precision, recall, cuts = precision_recall_curve(labels, scores)
    peak = cuts[np.argmax(precision * recall / (precision + recall + 1e-12))]
    return choose_decision(study, summed).cut, peak


if __name__ == "__main__":
    print("| Validation set | Fedward | Peak of exact F1 | Probability 0.5 | Best possible |")
    for name, case in CASES.items():
        random, truth = np.random.default_rng(0), case[1:4]
        chosen = true_f1(np.array([cuts_of(random, *case) for _ in range(200)]), *truth)
        best = true_f1(np.linspace(truth[1][0], truth[2][0], 1000), *truth).max()
        figures = (*chosen.mean(axis=0), true_f1(0, *truth), best)
        print(f"| {name} |", " | ".join(f"{each:.3f}" for each in figures), "|", flush=True)
