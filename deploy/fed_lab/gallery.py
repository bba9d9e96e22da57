"""The report's right and wrong cases. They are drawn in a process that has torch."""

import json
from pathlib import Path

import numpy as np

from fed_client import load_model
from fed_client.data.records import Records
from fed_common.outcome import Outcome
from fed_common.report.blocks import Case
from fed_common.scores import ScoreSheet

MOST_SEARCHED = 512
_EACH = 4
_AT_A_TIME = 48


def wrong_cases_in(outcome: Outcome) -> int:
    """How many the gallery can hope to find. Noised counts do not tell."""
    if outcome.test is None or outcome.test.noise:
        return _EACH
    confusion = (
        ScoreSheet(outcome.study, test=True, private=False).read(outcome.test.values).confusion
    )
    return min(_EACH, round(confusion.sum() - confusion.trace()))


def draw_cases(model_file: Path, records: Records, wrong_cases: int, folder: Path) -> None:
    """The first few right and wrong ones among `records`, right ones of each class in turn."""
    from fed_client.explain.explainer import Explainer

    model = load_model(model_file)
    predicted: list[int] = []
    chances: list[float] = []
    for start in range(0, len(records), _AT_A_TIME):
        found = model.predict_records(records.take(np.arange(len(records))[start:][:_AT_A_TIME]))
        labels = [model.classes.index(name) for name in found.predictions]
        predicted += labels
        chances += found.probabilities[np.arange(len(labels)), labels].tolist()
        wrong = np.flatnonzero(records.labels[: len(predicted)] != predicted).tolist()
        if len(wrong) >= wrong_cases:
            break
    right = [place for place in range(len(predicted)) if place not in wrong]
    right.sort(key=lambda place: predicted[:place].count(predicted[place]))
    explainer, listed = Explainer(model), []
    folder.mkdir()
    for number, place in enumerate(right[:_EACH] + wrong[:_EACH]):
        name = model.classes[predicted[place]]
        (folder / f"{number}.png").write_bytes(explainer.explain(records, place, name).png)
        listed.append((model.classes[records.labels[place]], name, chances[place]))
    (folder / "cases.json").write_text(json.dumps(listed))


def read_cases(folder: Path) -> list[Case]:
    listed = json.loads((folder / "cases.json").read_bytes())
    return [
        Case(truth, predicted, chance, (folder / f"{number}.png").read_bytes())
        for number, (truth, predicted, chance) in enumerate(listed)
    ]
