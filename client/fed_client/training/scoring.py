"""What a model's logits on a site's records add up to, before any noise."""

import numpy as np

from fed_client.data.records import Parts
from fed_client.dp.patients import weights
from fed_client.training.runner import Runner
from fed_common.decision import Decision
from fed_common.scores import ScoreSheet
from fed_common.study.exchange import Contribution, Request
from fed_common.study.schema import Study


def tally_scores(
    runner: Runner,
    study: Study,
    parts: Parts,
    request: Request,
    training_loss: tuple[float, float] | None = None,
) -> Contribution:
    """The vector of `validation`, `test` or `external_test`. Tests take `predict`'s path."""
    test = request.quantity != "validation"
    private = study.private and request.quantity != "external_test"
    records = parts.test if test else parts.validation
    runner.load(request.inputs["model"])
    vector = ScoreSheet(study, test=test, private=private).tally(
        runner.logits(records, request.progress, once=test),
        records.labels,
        records.subgroups,
        weights(records, study) if private else None,
        Decision.from_array(request.inputs["decision"]) if test else None,
        training_loss,
        records.patients if test and not private else None,
    )
    return Contribution(vector)


def class_loss(runner: Runner, study: Study, parts: Parts, request: Request) -> Contribution:
    """The global model's total cross-entropy on each class's training records, then the counts."""
    labels, classes = parts.training.labels, len(study.data.classes)
    runner.load(request.inputs["model"])
    chances = Decision().log_probabilities(runner.logits(parts.training, request.progress))
    totals = np.bincount(labels, -chances[np.arange(len(labels)), labels], classes)
    counts = np.bincount(labels, minlength=classes)
    return Contribution(np.concatenate([totals, counts], dtype=np.float64))
