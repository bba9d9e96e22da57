"""What each spelling of a label means, and the problems that labels can have."""

from collections.abc import Callable, Iterator

import numpy as np

from fed_client.data.problems import LISTED_ONE_BY_ONE, Problem
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Cells, rows_by_number
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.study.data import Data
from fed_common.study.spelling import Spellings, folded

IGNORED, UNLISTED = -2, -3


class LabelBook:
    """The site's reading of a spelling comes first, then the study's."""

    def __init__(self, spec: Data, site: SiteFile) -> None:
        classes = {folded(name): place for place, name in enumerate(spec.classes)}
        mapped = {folded(text): classes[folded(name)] for text, name in spec.label.map.items()}
        self._study = Spellings(
            classes | mapped | dict.fromkeys(map(folded, spec.label.ignore), IGNORED)
        )
        own = dict.fromkeys(site.label.ignore, IGNORED)
        for text, name in site.label.map.items():
            meaning = classes.get(folded(name), self._study.get(name))
            if meaning is None:
                raise FedwardError(
                    f"data.yaml maps the label '{text}' to '{name}', which the study lacks.",
                    f"Map it to one of {', '.join(spec.classes)}, or list it under label.ignore.",
                )
            own[text] = meaning
        self._site = Spellings(own)

    def meaning(self, text: str) -> int:
        """A class's place, IGNORED or UNLISTED."""
        for spellings in (self._site, self._study):
            if (meaning := spellings.get(text)) is not None:
                return meaning
        return UNLISTED


def unlisted_labels(
    spec: Data, texts: Cells, records: Int64, where: Callable[[Int64], str]
) -> Iterator[Problem]:
    fix = (
        f"In data.yaml, map it to one of {', '.join(spec.classes)} with "
        "`label: {map: {SPELLING: CLASS}}`, or leave such records out with "
        "`label: {ignore: [SPELLING]}`. An empty label is spelled ''."
    )
    numbers = np.unique(texts.numbered(folded), return_inverse=True)[1]
    for number, rows in rows_by_number(np.minimum(numbers, LISTED_ONE_BY_ONE)):
        text = texts[rows[0]][:60]
        cause = f"the label '{text}' is not in the study" if text else "no label"
        more = ", nor are many others" * (number == LISTED_ONE_BY_ONE)
        yield Problem(where(records[rows]), cause + more, fix)


def under_two_labels(
    spec: Data,
    labels: Int64,
    groups: Int64,
    patients: list[str],
    records: Int64,
    where: Callable[[Int64], str],
) -> Iterator[Problem]:
    known = labels >= 0
    one_label = np.zeros(groups.max(initial=0) + 1, np.int64)
    one_label[groups[known]] = labels[known]
    torn = np.unique(groups[known & (labels != one_label[groups])])
    fix = (
        "Correct the label, or write `exclude: [patient ID]` in data.yaml. If a patient's records "
        "may differ, the study must say `label: {per_patient: false}`."
    )
    listed = np.flatnonzero(known & np.isin(groups, torn[:LISTED_ONE_BY_ONE]))
    for _, rows in rows_by_number(groups[listed]):
        own = listed[rows]
        names = " and ".join(spec.classes[label] for label in np.unique(labels[own]))
        yield Problem(where(records[own]), f"patient {patients[own[0]]} is labelled {names}", fix)
    if len(torn) > LISTED_ONE_BY_ONE:
        rest = records[np.isin(groups, torn[LISTED_ONE_BY_ONE:])]
        cause = f"{len(torn) - LISTED_ONE_BY_ONE:,} more patients have two labels"
        yield Problem(where(rest), cause, fix)
