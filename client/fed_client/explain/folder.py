"""The folder that `fed-client explain` writes: pictures, a gallery page and the numbers."""

import re
from collections.abc import Iterator
from pathlib import Path

from fed_client.data.records import Records
from fed_client.explain.explainer import Explainer
from fed_client.predict import Model
from fed_common.progress import Progress
from fed_common.report.blocks import Case, Gallery, Page, Section
from fed_common.report.page import render_page
from fed_common.report.wording import counted
from fed_common.spreadsheet import write_csv

ON_THE_PAGE = 100
_HOW_TO_READ = {
    "images": "Each image is shown as the model saw it, and then with Grad-CAM: yellow marks the "
    "strongest evidence for the predicted class, and red weaker evidence. Each record has a scale "
    "of its own, so even faint evidence has a yellow spot.",
    "table": "Each bar is what one value adds to the log-odds of the predicted class, compared "
    "with an average patient's value.",
    "events": "Each cell is what one measurement adds to the log-odds of the predicted class, "
    "compared with an average value at that time. Grey cells were not measured.",
    "connectome": "Each point is what the connection between two regions adds to the log-odds of "
    "the predicted class, compared with an average one. The strongest are listed below it.",
}
_CAUTION = (
    "These pictures show patients' records.",
    "Keep them where the records are kept. They show what the model relied on, which need not be "
    "a finding or a cause.",
)


def write_explanations(model: Model, records: Records, folder: Path, progress: Progress) -> None:
    predicted = model.predict_records(records, lambda done: progress(done / 4))
    chances = [
        float(row[model.classes.index(name)])
        for name, row in zip(predicted.predictions, predicted.probabilities, strict=True)
    ]
    names = [f"pictures/{place + 1:05}-{_stem(id_)}.png" for place, id_ in enumerate(records.ids)]
    listed = list(zip(records.ids, predicted.predictions, chances, names, strict=True))
    explainer, cases = Explainer(model), []

    def explain_each() -> Iterator[tuple[str, str, str, float]]:
        for place, (id_, name, chance, picture) in enumerate(listed):
            found = explainer.explain(records, place, name)
            (folder / picture).write_bytes(found.png)
            if place < ON_THE_PAGE:
                cases.append(Case(None, name, chance, found.png, id_))
            yield from ((id_, each.name, each.value, each.share) for each in found.reasons)
            progress((1 + 3 * (place + 1) / len(records)) / 4)

    (folder / "pictures").mkdir()
    write_csv(
        folder / "explanations.csv", ["record", "prediction", "probability", "picture"], listed
    )
    write_csv(folder / "attributions.csv", ["record", "input", "value", "share"], explain_each())
    if model.study.data.kind == "images":
        (folder / "attributions.csv").unlink()
    (folder / "index.html").write_text(render_page(_page(model, cases, len(records))), "utf-8")


def _stem(record: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", record).strip("-")[-60:]


def _page(model: Model, cases: list[Case], total: int) -> Page:
    title = counted(total, "record")
    if total > len(cases):
        title = f"The first {len(cases)} of {title}. The folder `pictures` has them all."
    section = Section(
        "What the model relied on", [_HOW_TO_READ[model.study.data.kind], Gallery(title, cases)]
    )
    return Page("Explanations", model.study.name, model.study.description, [section], [_CAUTION])
