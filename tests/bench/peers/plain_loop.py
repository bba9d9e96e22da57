"""ResNet-18 as PyTorch's tutorials train and apply it: float32, with torchvision's transforms.

    python plain_loop.py train FOLDER ROUNDS        FOLDER has training/ and validation/, by class
    python plain_loop.py predict WEIGHTS FOLDER OUT.csv

The loader has no worker processes, since the arithmetic already fills every core.
"""

import csv
import json
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.datasets.folder import default_loader
from torchvision.models import resnet18

BATCH = 32


class Scans(Dataset):
    """`listed` holds a path and a label for each."""

    def __init__(self, listed, augmented):
        changes = [transforms.RandomHorizontalFlip(), transforms.RandomRotation(10)]
        self.listed = listed
        self.transform = transforms.Compose(
            [
                transforms.Resize((224, 224)),
                *(changes if augmented else []),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __len__(self):
        return len(self.listed)

    def __getitem__(self, index):
        path, label = self.listed[index]
        return self.transform(default_loader(path)), label


def listing(folder):
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    return [(path, label) for label, each in enumerate(classes) for path in sorted(each.iterdir())]


def training_batches(listed):
    return DataLoader(Scans(listed, augmented=True), BATCH, shuffle=True)


@torch.no_grad()
def probabilities(network, listed):
    network.eval()
    batches = DataLoader(Scans(listed, augmented=False), BATCH)
    return torch.cat([network(images).softmax(1) for images, _ in batches])


def accuracy(network, listed):
    labels = torch.tensor([label for _, label in listed])
    return (probabilities(network, listed).argmax(1) == labels).float().mean().item()


def train(folder, rounds):
    network = resnet18(num_classes=2)
    torch.optim.Adam(network.parameters())  # The first optimiser imports much of torch.
    began, cpu = time.perf_counter(), time.process_time()
    training, validation = (listing(Path(folder, part)) for part in ("training", "validation"))
    for _ in range(int(rounds)):
        optimizer = torch.optim.Adam(network.train().parameters(), 3e-4, weight_decay=1e-4)
        for images, labels in training_batches(training):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
        accuracy(network, validation)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(json.dumps({"seconds": round(seconds, 2), "cpu_seconds": round(cpu, 2)}))


def predict(weights, folder, out):
    network = resnet18(num_classes=2)
    network.load_state_dict(torch.load(weights))
    listed = listing(Path(folder))
    with Path(out).open("w", newline="") as file:
        rows = zip(listed, probabilities(network, listed).tolist(), strict=True)
        csv.writer(file).writerows([path, *chances] for (path, _), chances in rows)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
