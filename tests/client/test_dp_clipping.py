import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from fed_client.dp.clipping import ClippedSum
from fed_client.dp.noise import Noise
from fed_client.dp.record_gradients import Written, of_linear
from fed_common.models.freezing import unfreeze
from fed_common.models.network import build_network, layout_of
from support.learning import random_records, small_study


def losses_of(network):
    return lambda x, y: functional.cross_entropy(network(x), y, reduction="none")


def by_loop(weights, losses, inputs, labels, shares, clip_norm):
    """The slow, obvious way. Also returns each record's norm."""
    total, norms = 0, []
    for x, y, share in zip(inputs, labels, shares, strict=True):
        parts = torch.autograd.grad(losses(x[None], y[None]), weights, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]).double()
        norms.append(float(gradient.norm()))
        total = total + share * gradient * min(1, clip_norm / norms[-1])
    return total, norms


def check(network, inputs, weights=None, fast=True):
    """Compare with the loop, with a clip norm that some records reach and some do not."""
    weights = weights or list(network.parameters())
    labels, shares = torch.arange(len(inputs)) % 2, torch.linspace(0.3, 1, len(inputs))
    losses = losses_of(network)
    _, norms = by_loop(weights, losses, inputs, labels, shares, math.inf)
    clip_norm = (min(norms) + sorted(norms)[1]) / 2
    expected, _ = by_loop(weights, losses, inputs, labels, shares, clip_norm)
    total = ClippedSum(weights, losses, clip_norm)
    total.add(inputs[:-1], labels[:-1], shares[:-1])
    total.add(inputs[-1:], labels[-1:], shares[-1:])
    assert total.fast == fast
    for got, wanted in zip(total.sums, expected.split([w.numel() for w in weights]), strict=True):
        assert (got.flatten() - wanted).norm() <= 2e-3 * wanted.norm() + 1e-6 * expected.norm()


def shaken(network):
    """Zero-initialised layers would hide the gradients before them."""
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.02 * torch.randn_like(weight)
    return network


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [
        ("table", {"name": "linear", "output": "sigmoid"}, {}),
        ("connectome", {"name": "mlp", "hidden": [32, 16]}, {}),
        ("table", "gru", {}),
        ("events", {"name": "lstm", "hidden": [40, 8]}, {}),
        ("events", {"name": "gru", "hidden": [40, 8], "summaries": ["max"]}, {}),
        ("images", "resnet10t", {}),
        ("images", "test_resnet", {"head_start": True, "training": {"freeze": {"stages": 2}}}),
        ("images", "test_efficientnet", {}),
        ("images", "test_efficientnet_gn", {}),
        ("images", "test_convnext", {}),
        ("images", "test_vit", {}),
        ("images", "test_vit2", {}),
    ],
)
def test_each_family_of_models_is_clipped_as_by_a_loop(kind, model, keys):
    study = small_study(kind, model, privacy={"epsilon": 8}, **keys)
    network = shaken(build_network(study))
    if kind == "images":
        network.to(memory_format=torch.channels_last)
    weights = list(unfreeze(network, layout_of(network, study).moving(1)).values())
    check(network, torch.from_numpy(random_records(study, 4).inputs), weights)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": (3, 2), "stride": (2, 1), "padding": (2, 0)},
        {"kernel_size": 2, "dilation": (2, 3), "padding": (0, 1), "bias": False},
        {"kernel_size": 3, "groups": 4, "padding": 1, "padding_mode": "reflect"},
    ],
)
@pytest.mark.parametrize("channels", [4, 64], ids=["written out", "from Gram matrices"])
def test_any_convolution_is_clipped_as_by_a_loop(options, channels):
    layers = [nn.Conv2d(channels, 64, **options), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1)]
    check(nn.Sequential(*layers, nn.Flatten()), torch.randn(4, channels, 5, 4))


class Recurrent(nn.Module):
    def __init__(self, cell, **options):
        super().__init__()
        self.cell = cell(3, 5, batch_first=True, **options)

    def forward(self, x):
        return self.cell(x)[0][:, -1]


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_stacked_recurrent_layers_are_clipped_as_by_a_loop(cell):
    check(Recurrent(cell, num_layers=2), torch.randn(4, 7, 3))


def used_twice():
    layer = nn.Linear(3, 3)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Flatten())


@pytest.mark.parametrize(
    "build",
    [
        used_twice,
        lambda: Recurrent(nn.GRU, bidirectional=True),
        lambda: nn.Sequential(nn.Linear(3, 3), nn.PReLU(), nn.Flatten()),
        lambda: nn.Sequential(
            nn.Flatten(0, 1), nn.Linear(3, 2), nn.Unflatten(0, (-1, 7)), nn.Flatten()
        ),
    ],
)
def test_what_no_rule_follows_is_still_clipped_rightly(build, caplog):
    check(build(), torch.randn(4, 7, 3), fast=False)
    assert "one record at a time" in caplog.text


@pytest.mark.parametrize("mixing", [0, 1])
def test_a_network_that_mixes_records_gets_them_one_at_a_time(mixing):
    layer = nn.Linear(3, 2)
    losses = losses_of(lambda x: layer(x + mixing * x.mean(0)))
    total = ClippedSum(list(layer.parameters()), losses, 1.0)
    total.try_out(torch.randn(3, 3), torch.tensor([0, 1, 0]))
    assert total.fast == (not mixing)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_counts_as_zero(fast, bad):
    network = nn.Sequential(nn.Conv2d(32, 32, 3), nn.Flatten(), nn.Linear(32, 9), nn.Linear(9, 2))
    weights, losses = list(network.parameters()), losses_of(network)
    inputs, labels = torch.randn(3, 32, 3, 3), torch.tensor([0, 1, 0])
    inputs[0, 0, 0, 0] = bad
    total = ClippedSum(weights, losses, 1.0)
    total.fast = fast
    total.add(inputs, labels, torch.ones(3))
    total.add(inputs[:1], labels[:1], torch.ones(1))
    expected, _ = by_loop(weights, losses, inputs[1:], labels[1:], [1, 1], 1.0)
    assert total.zeroed == 2
    assert torch.allclose(total.total.double(), expected, atol=1e-4)


def test_terms_that_cancel_cannot_hide_a_gradient():
    inputs = (1e4 * torch.randn(50, 1, 64) + torch.randn(50, 2, 64)).float()
    slopes = torch.randn(50, 1, 64) * torch.tensor([1.0, -1.0])[:, None]
    true = (slopes.double().mT @ inputs.double()).square().sum((1, 2))
    assert (of_linear(inputs, slopes).squared_norms() >= true).all()


@pytest.mark.parametrize("positions", [1, 2])
def test_a_tiny_slope_on_a_huge_input_is_not_rounded_to_nothing(positions):
    inputs, slopes = torch.full((1, positions, 12), 5e18), torch.full((1, positions, 12), 1e-23)
    true = (slopes.double().mT @ inputs.double()).square().sum()
    assert of_linear(inputs, slopes).squared_norms() >= true * (1 - 1e-9)


def test_the_norm_of_a_long_gradient_is_not_understated():
    gradient = torch.full((1, 2_400_000), 2.4e-4)
    gradient[0, :64] = 0.5
    assert Written(gradient).squared_norms() >= gradient.double().square().sum() * (1 - 1e-5)


def test_a_wide_first_layer_equals_the_loop():
    check(nn.Sequential(nn.Linear(2100, 512), nn.ReLU(), nn.Linear(512, 2)), torch.randn(5, 2100))


def test_noise_that_threads_share_out_reaches_every_entry_once(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    weight = nn.Parameter(torch.zeros(3 * 2**20))
    ClippedSum([weight], None, clip_norm=1).release(Noise(), deviation=2.0, divisor=1)
    parts = weight.grad.view(3, -1)
    assert parts.std(1).tolist() == pytest.approx([2, 2, 2], rel=0.01)
    assert torch.corrcoef(parts).triu(1).abs().max() < 0.01
