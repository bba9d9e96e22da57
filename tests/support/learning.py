"""Small studies and records in memory, for tests of models and local training."""

import numpy as np

from fed_client.data.records import Parts, Records
from fed_common.study.schema import Study

DATA = {
    "images": {"size": 32},
    "table": {"features": {name: {"range": [-1, 1]} for name in "abcd"}},
    "events": {"features": {name: {"range": [-1, 1]} for name in "abc"}, "steps": 6},
    "connectome": {"regions": 5},
}


def small_study(kind="table", model="linear", classes=2, data=None, **keys):
    model = {"name": model} if isinstance(model, str) else model
    names = [f"class{number}" for number in range(classes)]
    return Study.model_validate(
        {
            "name": "small",
            "data": {"kind": kind, "classes": names, **DATA[kind], **(data or {})},
            "model": {"pretrained": False, **model},
            **keys,
        }
    )


def records_of(inputs, labels, view_counts=None):
    count = len(labels)
    views = np.ones(count, np.int64) if view_counts is None else np.asarray(view_counts)
    return Records(
        ids=[str(number) for number in range(count)],
        labels=np.asarray(labels, dtype=np.int64),
        patients=[str(number) for number in range(count)],
        groups=np.arange(count),
        subgroups=np.zeros((count, 0), np.int64),
        inputs=inputs,
        first_view=np.cumsum(views) - views,
        view_counts=views,
    )


def random_records(study, count, seed=0, labels=None):
    """Records whose values rise with their label."""
    random, classes = np.random.default_rng(seed), len(study.data.classes)
    labels = np.arange(count) % classes if labels is None else np.asarray(labels)
    shape = (count, *study.data.input_shape)
    values = (random.random(shape).T + labels / classes).T / 2
    if study.data.kind == "images":
        return records_of((values * 255).astype(np.uint8), labels)
    if study.data.kind != "connectome":
        values[random.random(shape) < 0.15] = np.nan
    return records_of(values.astype(np.float32), labels)


def random_parts(study, count, seed=0, labels=None):
    held = [random_records(study, 4, seed + offset) for offset in (1000, 2000)]
    return Parts(random_records(study, count, seed, labels), *held)
