"""The published brain tumour recipe for Flower. `flower_brain.py` starts its server and sites."""

import json
import os
import sys
import time
from pathlib import Path

import torch
from filelock import FileLock
from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg
from plain_loop import accuracy, training_batches
from torch import nn
from torchvision.models import resnet18

WORK = json.loads(Path(os.environ["PEER_WORK"]).read_text())
FROZEN_ROUNDS, MU = 3, 0.01


def arrays_of(network):
    return [values.numpy() for values in network.state_dict().values()]


def load(network, arrays):
    network.load_state_dict(dict(zip(network.state_dict(), map(torch.tensor, arrays), strict=True)))


def train(network, listed, round_):
    for name, weight in network.named_parameters():
        weight.requires_grad = round_ > FROZEN_ROUNDS or name.startswith(("layer4", "fc"))
    weights = [weight for weight in network.train().parameters() if weight.requires_grad]
    anchors = [weight.detach().clone() for weight in weights]
    counts = torch.tensor([label for _, label in listed]).bincount(minlength=2)
    criterion = nn.CrossEntropyLoss(len(listed) / (2 * counts.clamp(min=1)), label_smoothing=0.1)
    if not counts.all():  # Smoothing towards an absent class with a huge weight would swamp all.
        criterion.weight = None
    optimizer = torch.optim.Adam(weights, 3e-4 * 0.95 ** (round_ - 1), weight_decay=1e-4)
    for images, labels in training_batches(listed):
        optimizer.zero_grad()
        drift = sum((now - then).square().sum() for now, then in zip(weights, anchors, strict=True))
        (criterion(network(images), labels) + MU / 2 * drift).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()


class Site(NumPyClient):
    def __init__(self, listed):
        self.listed, self.network = listed, resnet18(num_classes=2)

    def fit(self, parameters, config):
        load(self.network, parameters)
        with FileLock("cores.lock"):
            train(self.network, self.listed, config["round"])
        return arrays_of(self.network), len(self.listed), {}


def serve(address):
    network, sites = resnet18(), len(WORK["shares"])
    network.load_state_dict(torch.load(WORK["weights"]))
    network.fc = nn.Linear(network.fc.in_features, 2)

    def test(round_, parameters, config):
        if round_:
            start = time.monotonic()
            load(network, parameters)
            right = accuracy(network, WORK["test"])
            with Path("stamps").open("a") as stamps:
                print(json.dumps([start, time.monotonic(), round(right, 4)]), file=stamps)

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=sites,
        min_available_clients=sites,
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters(arrays_of(network)),
        on_fit_config_fn=lambda round_: {"round": round_},
        evaluate_fn=test,
    )
    start_server(server_address=address, config=ServerConfig(WORK["rounds"]), strategy=strategy)


if __name__ == "__main__":
    port, *site = map(int, sys.argv[1:])
    torch.manual_seed(site[0] if site else 0)
    if site:
        client = Site(WORK["shares"][site[0]]).to_client()
        start_client(server_address=f"127.0.0.1:{port}", client=client, insecure=True)
    else:
        serve(f"127.0.0.1:{port}")
