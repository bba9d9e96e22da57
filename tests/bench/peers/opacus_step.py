"""One DP-SGD step in Opacus, and the three workloads on which it is compared.

Opacus runs with its default noise, which is not cryptographic; that favours Opacus.
"""

from functools import partial

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models.resnet import BasicBlock, ResNet

MODES = ("hooks", "ghost", "ew")


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(40, 64, batch_first=True)
        self.head = nn.Linear(64, 2)

    def forward(self, x):
        return self.head(self.cell(x)[0][:, -1])


def mlp():
    return nn.Sequential(
        nn.Linear(9730, 512), nn.ReLU(), nn.Linear(512, 265), nn.ReLU(), nn.Linear(265, 2)
    )


class Block(BasicBlock):
    """ResNet's block without in-place steps, which Opacus's hooks cannot follow."""

    def forward(self, x):
        shortcut = x if self.downsample is None else self.downsample(x)
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + shortcut).relu()


def resnet18():
    model = ResNet(Block, [2, 2, 2, 2], num_classes=2, norm_layer=partial(nn.GroupNorm, 32))
    model.relu = nn.ReLU()
    return model


# model, batch shape, timed steps
WORK = {
    "mlp": (mlp, (64, 9730), 7),
    "lstm": (Recurrent, (64, 48, 40), 15),
    "resnet18": (resnet18, (32, 3, 224, 224), 3),
}


def stepper(model, x, y, mode):
    """A function that takes one step with Adam. The mode `plain` has no privacy."""
    loss = nn.CrossEntropyLoss()
    if mode == "plain":
        optimizer = torch.optim.Adam(model.parameters())
    else:
        from opacus import PrivacyEngine
        from opacus.validators import ModuleValidator

        model = ModuleValidator.fix(model)
        model, optimizer, *rest = PrivacyEngine().make_private(
            module=model,
            optimizer=torch.optim.Adam(model.parameters()),
            criterion=loss,
            grad_sample_mode=mode,
            data_loader=DataLoader(TensorDataset(x, y), len(x)),
            poisson_sampling=False,
            noise_multiplier=1.0,
            max_grad_norm=1.0,
        )
        loss = rest[0] if mode == "ghost" else loss

    def step():
        optimizer.zero_grad()
        loss(model(x), y).backward()
        optimizer.step()

    return step
