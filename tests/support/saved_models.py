"""Model files with seeded random weights, for tests that need no training."""

import torch

from fed_common.models.file import Weights, save_model
from fed_common.models.network import build_network, layout_of, read_flat, seeded


def random_network(study):
    network = build_network(study)
    with seeded(0), torch.no_grad():
        network.classifier.weight.normal_(std=network.width**-0.5)
        if hasattr(network, "scaler"):
            network.scaler.mean.uniform_(-0.2, 0.2)
            network.scaler.std.uniform_(0.3, 0.6)
    return network


def save_random_model(study, path, decision=None):
    network = random_network(study)
    layout = layout_of(network, study)
    save_model(path, study, Weights(layout, read_flat(network, layout)), decision)
    return path
