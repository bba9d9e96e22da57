"""The report's right and wrong cases. They are drawn in a process that has torch."""

import json
from pathlib import Path

import numpy as np

from fed_client import load_model
from fed_client.data.records import Records
from fed_common.report.blocks import Case

MOST_SEARCHED = 512
_EACH = 4
_AT_A_TIME = 64


def draw_cases(model_file: Path, records: Records, folder: Path) -> None:
    """The first few right and wrong ones among `records`, right ones of each class in turn."""
    from fed_client.explain.explainer import Explainer

    model = load_model(model_file)
    right: list[tuple[int, int, str, float]] = []
    wrong: list[tuple[int, int, str, float]] = []
    seen = [0] * len(model.classes)
    for start in range(0, len(records), _AT_A_TIME):
        places = np.arange(start, min(start + _AT_A_TIME, len(records)))
        found = model.predict_records(records.take(places))
        for place, name, chances in zip(
            places, found.predictions, found.probabilities, strict=True
        ):
            label = model.classes.index(name)
            correct = label == records.labels[place]
            seen[label] += int(correct)
            (right if correct else wrong).append((seen[label], int(place), name, chances[label]))
        if len(wrong) >= _EACH:
            break
    explainer, listed = Explainer(model), []
    folder.mkdir()
    for number, (_, place, name, chance) in enumerate(sorted(right)[:_EACH] + wrong[:_EACH]):
        (folder / f"{number}.png").write_bytes(explainer.explain(records, place, name).png)
        listed.append((model.classes[records.labels[place]], name, float(chance)))
    (folder / "cases.json").write_text(json.dumps(listed))


def read_cases(folder: Path) -> list[Case]:
    listed = json.loads((folder / "cases.json").read_bytes())
    return [
        Case(truth, predicted, chance, (folder / f"{number}.png").read_bytes())
        for number, (truth, predicted, chance) in enumerate(listed)
    ]
