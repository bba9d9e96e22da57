"""How often the 95% intervals hold the truth: `python tests/bench/intervals.py [TRIALS]`."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.scoring import coverage

SHOWN = ["accuracy", "precision", "recall", "specificity", "f1", "mcc", "kappa"]
SHOWN += ["auroc", "average_precision", "composite"]
CASES = {
    "140 records": {"records": 140},
    "600 records, 14% positive": {"records": 600, "shares": (0.86, 0.14)},
    "400 records, 98% right": {"records": 400, "skill": 2.9},
    "400 records, four classes": {"records": 400, "shares": (0.25,) * 4, "skill": 2.5},
    "100 patients, four alike records each": {"records": 100, "copies": 4},
    "140 records, noise 1.3": {"records": 140, "noise": 1.3},
    "600 records, 98% right, noise 1.5": {"records": 600, "skill": 2.9, "noise": 1.5},
    "800 records, four classes, noise 1.5": {
        "records": 800,
        "shares": (0.25,) * 4,
        "skill": 2.5,
        "noise": 1.5,
    },
}

if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    print("| Test set |", " | ".join(SHOWN), "|")
    for name, case in CASES.items():
        held = coverage(np.random.default_rng(0), trials, **case)
        print(f"| {name} |", " | ".join(f"{held[metric]:.1%}" for metric in SHOWN), "|", flush=True)
