"""What both sides of a comparison start from. This runs apart, so that the table needs no torch.

    python tests/bench/inputs.py shapes MODEL
    python tests/bench/inputs.py models FOLDER
    python tests/bench/inputs.py shares FOLDER SPLIT
    python tests/bench/inputs.py states FOLDER ROUNDS
    python tests/bench/inputs.py volumes FOLDER dicom|nifti COUNT

The last line printed is JSON.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from round import study_of

from fed_client.data.split import split
from fed_client.data.survey import survey
from fed_common.study.load import load_study
from fed_lab.federation import for_the_lab
from fed_lab.splits import deal, parse_split
from support.daemons import Daemons


def shapes(model):
    """Of the tensors that move in one of `round.py`'s rounds."""
    from fed_common.models.network import build_network, layout_of

    study = study_of(model, rounds=1)
    return [tensor.shape for tensor in layout_of(build_network(study), study).moving(1).tensors]


def models(folder):
    """An untrained ResNet-18 in each side's own file."""
    import torch
    from local_training import STUDY
    from torchvision.models import resnet18

    from fed_common.models.initial import write_initial_model

    write_initial_model(STUDY, Path(folder, "model.safetensors"))
    torch.save(resnet18(num_classes=2).state_dict(), Path(folder, "model.pt"))


def shares(folder, how):
    """The files on which each site of `fed-lab run brain-tumor` trains, and ImageNet's weights."""
    import timm
    import torch

    from fed_common.models.network import build_network

    folder, study = Path(folder), for_the_lab(load_study("brain-tumor"), tested=True)

    def read(part):
        return survey(study.data, folder / part, folder / "cache").require_clean()

    def listed(part, records):
        pairs = zip(records.ids, records.labels.tolist(), strict=True)
        return [(str(folder / part / name), label) for name, label in pairs]

    sites = deal(read("train"), parse_split(how), None, study.seed).sites.values()
    build_network(study, pretrained=True)  # Fetches the preset's own weights.
    weights = folder / "imagenet.pt"
    torch.save(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict(), weights)
    return {
        "shares": [listed("train", split(study, each, key=b"").training) for each in sites],
        "test": listed("test", read("test")),
        "weights": str(weights),
    }


def states(folder, rounds):
    """The state folders of a server and three sites that have finished a study."""
    folder, names = Path(folder), ["uto", "swa", "ktt"]
    folder.mkdir(exist_ok=True)
    with Daemons(folder) as daemons:
        daemons.submit(load_study("heart", [f"rounds={rounds}"]))
        daemons.start_server()
        daemons.start_sites(names)
        daemons.finish(seconds=600, pause=0.5)
        daemons.wait_until(lambda _: (folder / "uto/studies/1/model.safetensors").exists())


def volumes(folder, form, count):
    """Heads of 40 slices of 256 × 256 in 16 bits, in two class folders."""
    import numpy as np

    from support.scans import head, save_nifti, save_series

    for number in range(int(count)):
        slices = [head(40 * number + z, 256) * np.uint16(9) for z in range(40)]
        path = Path(folder, ("glioma", "notumor")[number % 2], f"scan-{number}")
        if form == "nifti":
            save_nifti(path.with_suffix(".nii.gz"), np.dstack(slices), np.diag([1, 1, 3, 1]))
        else:
            origins = [(0, 0, 3 * z) for z in range(40)]
            save_series(path, slices, origins, series=f"1.2.{number + 1}", PixelSpacing=[1, 1])


if __name__ == "__main__":
    makers = {make.__name__: make for make in (shapes, models, shares, states, volumes)}
    print(json.dumps(makers[sys.argv[1]](*sys.argv[2:])))
