"""Does Grad-CAM point at the lesion, and only because of what the model has learnt?

    python tests/bench/grad_cam.py [STUDY] [--set KEY=VALUE] [--model FILE] [--phantoms 200]

Trains the study on its embedded phantoms with `fed_lab.run`, unless a model is given. On new
phantoms with a lesion, it then counts how often the hottest pixel lies on the lesion: for the
model, with a random classifier, and with every weight random. The last line is JSON.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import fed_lab
from fed_client import load_model
from fed_client.explain.explainer import Explainer
from fed_common.models.network import build_network
from fed_lab.sample.inputs import draw_phantom

TARGET = 0.8
RANDOM_DRAWS = 10


def phantoms_with_lesions(model, count, folder):
    """Their inputs as the real reader gives them, their classes and their lesions."""
    spec, random, drawn = model.study.data, np.random.default_rng(2**32), []
    folder.mkdir()
    while len(drawn) < count:
        label = int(random.integers(len(spec.classes)))
        if (phantom := draw_phantom(spec, label, random)).lesion.any():
            Image.fromarray(phantom.pixels).save(folder / f"{len(drawn):05}.png")
            lesion = np.asarray(Image.fromarray(phantom.lesion).resize((spec.size, spec.size)))
            drawn.append((label, lesion))
    records = model.read(folder, folder.with_name("cache"))
    return [
        (image, *rest)
        for image, rest in zip(records.inputs[records.first_view], drawn, strict=True)
    ]


def hits(model, cases):
    explainer = Explainer(model)
    return [
        bool(lesion.flat[explainer.shares(image[None], label).argmax()])
        for image, label, lesion in cases
    ]


def hits_with_random(model, cases, prefixes):
    """Each part of the cases gets a draw of its own, since one draw may favour bright spots."""
    found = []
    for draw in range(RANDOM_DRAWS):
        fresh = build_network(model.study.model_copy(update={"seed": draw + 1})).state_dict()
        chosen = {name: values for name, values in fresh.items() if name.startswith(prefixes)}
        model.runner.network.load_state_dict(chosen, strict=False)
        found += hits(model, cases[draw::RANDOM_DRAWS])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", default="brain-tumor")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--model", type=Path)
    parser.add_argument("--phantoms", type=int, default=200)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = load_model(
            options.model
            or fed_lab.run(
                options.study, settings=options.set, out=folder / "run", gallery=False
            ).model
        )
        cases = phantoms_with_lesions(model, options.phantoms, folder / "phantoms")
    shares = {
        "on_lesion": np.mean(hits(model, cases)),
        "random_classifier": np.mean(hits_with_random(model, cases, ("classifier.",))),
        "random_weights": np.mean(hits_with_random(model, cases, ("",))),
        "lesion_area": np.mean([lesion.mean() for _, _, lesion in cases]),
    }
    print(json.dumps({name: round(float(share), 3) for name, share in shares.items()}))
    sys.exit(not shares["on_lesion"] >= TARGET > 2 * shares["random_weights"])


if __name__ == "__main__":
    main()
