"""Seconds for a site to read its files, then train and validate ResNet-18 with augmentation.

    python tests/bench/local_training.py FOLDER ROUNDS

FOLDER has training/ and validation/, each with glioma/ and notumor/. The cache starts empty, and
every layer trains. `peers/plain_loop.py train` does the same work. The last line printed is JSON.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch

from fed_client.data.records import Parts
from fed_client.data.survey import survey
from fed_client.training.learner import make_learner
from fed_common.models.network import build_network, layout_of, read_flat
from fed_common.study.exchange import Request
from fed_common.study.schema import Study

STUDY = Study(
    name="local",
    data={"kind": "images", "classes": ["glioma", "notumor"], "size": 224},
    model={"name": "resnet18", "pretrained": False},
    training={"learning_rate": 3e-4, "augment": {"flip": True, "rotation": 10}},
)


def measure(folder, rounds, scratch):
    network = build_network(STUDY)
    torch.optim.Adam(network.parameters())  # The first optimiser imports much of torch.
    model = read_flat(network, layout_of(network, STUDY))
    began, cpu = time.perf_counter(), time.process_time()
    training, validation = (
        survey(STUDY.data, folder / part, scratch).require_clean()
        for part in ("training", "validation")
    )
    learner = make_learner(STUDY, Parts(training, validation, validation), scratch)
    for round_ in range(1, rounds + 1):
        change = learner.compute(Request("update", round_, {"model": model})).values
        for name, span in learner.layout.moving(round_).spans.items():
            model[learner.layout.spans[name]] += change[span]
        learner.compute(Request("validation", round_, {"model": model}))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    native = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    return {"seconds": round(seconds, 2), "cpu_seconds": round(cpu, 2), "bfloat16": native}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(sys.argv[1]), int(sys.argv[2]), Path(scratch))))
