"""Round 0 up to its validation: statistics, input scaling and the head start."""

from dataclasses import dataclass

from fed_common.arrays import Float32
from fed_common.errors import FedwardError
from fed_common.models.layout import Layout
from fed_common.study.exchange import Ask, Summed
from fed_common.study.schema import Study
from fed_common.study.statistics import Cohort, column_count
from fed_server.head_start import noise_in, refuse_too_wide, start_head


@dataclass(frozen=True)
class Opening:
    model: Float32
    statistics: Summed


def open_study(study: Study, layout: Layout, model: Float32, ask: Ask) -> Opening:
    """The model that training starts from. `model` is left as it is."""
    if study.goal != "train":
        return Opening(model, ask("statistics"))
    if study.head_start:
        refuse_too_wide(layout)
    statistics = ask("statistics")
    cohort = Cohort(study, statistics.values, noise_in(study, "statistics", statistics))
    if not study.private:
        _refuse_one_class(study, cohort)
    if column_count(study) and _is_unscaled(layout, model):
        model = model.copy()
        tensors = layout.views(model)
        tensors["scaler.mean"][:], tensors["scaler.std"][:] = cohort.scaling()
    if study.head_start:
        model = start_head(study, layout, model, cohort, ask)
    return Opening(model, statistics)


def _is_unscaled(layout: Layout, model: Float32) -> bool:
    """A warm start keeps the scaling that its weights were trained with."""
    tensors = layout.views(model)
    return not tensors["scaler.mean"].any() and bool((tensors["scaler.std"] == 1).all())


def _refuse_one_class(study: Study, cohort: Cohort) -> None:
    found = [name for name, n in zip(study.data.classes, cohort.class_counts, strict=True) if n]
    if len(found) < 2:
        held = f"only records of '{found[0]}'" if found else "no records"
        raise FedwardError(
            f"The sites together hold {held} for training.",
            "Check the study's classes and label map, or invite a site that has the others.",
        )
