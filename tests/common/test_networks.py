"""What each network makes of its inputs, and how it is laid out."""

import socket

import numpy as np
import pytest
import torch

from fed_common.errors import FedwardError
from fed_common.models.inputs import fill_sequences
from fed_common.models.network import build_network, layout_of, load_flat, read_flat
from fed_common.models.stages import pool
from fed_common.study.training import Pooling
from support.learning import random_records, small_study

NAN = float("nan")


def test_values_are_carried_forward_beside_their_masks():
    steps = torch.tensor([[[NAN, 1], [2, NAN], [NAN, NAN], [NAN, 3], [NAN, NAN]]])
    assert fill_sequences(steps, masks=True)[0].tolist() == [
        [0, 1, 0, 1, 1],
        [2, 1, 1, 0, 1],
        [2, 1, 0, 0, 1],
        [2, 3, 0, 1, 1],
        [2, 3, 0, 0, 0],
    ]


def test_summaries_cover_a_sequence_up_to_its_last_value():
    model = {"name": "linear", "summaries": ["first", "last", "mean", "min", "max"]}
    study = small_study("events", model, data={"features": {"a": {"range": [-1, 1]}}})
    steps = torch.tensor([0.2, NAN, 0.8, 0.4, NAN, NAN]).view(1, 6, 1)
    features = build_network(study).features(steps)[0]
    assert features.tolist() == pytest.approx([0.2, 0.4, 0.4, 0.2, 0.8, 0.75])


@pytest.mark.parametrize("name", ["linear", "mlp", "lstm", "gru"])
def test_padding_and_neighbours_do_not_change_a_sequences_features(name):
    study = small_study("events", {"name": name, "hidden": [8, 5]})
    network, batch = build_network(study), torch.tensor(random_records(study, 3).inputs)
    batch[0, 3:], batch[1] = NAN, NAN
    together = network.features(batch)
    assert together.isfinite().all()
    assert torch.allclose(together[0], network.features(batch[:1, :3])[0], atol=1e-6)


def test_a_table_row_is_a_sequence_of_one_step():
    network, rows = build_network(small_study(model="gru")), torch.rand(2, 4)
    states, _ = network.backbone.layers[0](rows[:, None])
    assert torch.equal(network.features(rows), states[:, 0])


def test_a_missing_value_is_the_mean_and_shows_in_its_mask():
    network = build_network(small_study(model={"name": "linear", "masks": True}))
    network.scaler.mean[:], network.scaler.std[:] = 0.5, 0.25
    assert network.features(torch.tensor([[1, NAN, 0, 0.5]]))[0].tolist() == [
        2,
        0,
        -2,
        0,
        0,
        1,
        0,
        0,
    ]


def test_one_sigmoid_output_gives_its_probability_to_the_second_class():
    network, rows = (
        build_network(small_study(model={"name": "mlp", "output": "sigmoid"})),
        torch.rand(3, 4),
    )
    single = network.classifier(network.features(rows))
    assert torch.allclose(network(rows).softmax(1)[:, 1:], single.sigmoid())


def test_grey_pixels_get_imagenets_normalisation():
    network = build_network(small_study("images", "resnet-18"))
    prepared = network.prepare(torch.full((1, 1, 32, 32), 51, dtype=torch.uint8))
    expected = (0.2 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    assert prepared[0, :, 0, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_pooling_takes_each_statistic_over_its_grid():
    maps = [torch.rand(2, 3, 4, 4) for _ in range(4)]
    found = pool(maps, Pooling(mean=(2, 0, 0, 0), max=(0, 1, 0, 0), std=(0, 0, 0, 1)))
    quarters = maps[0].view(2, 3, 2, 2, 2, 2).mean((3, 5)).flatten(1)
    parts = [quarters, maps[1].amax((2, 3)), maps[3].std((2, 3), correction=0)]
    assert torch.allclose(found, torch.cat(parts, 1), atol=1e-4)


def test_a_head_start_pools_every_stage_and_unused_stages_are_cut_off():
    assert build_network(small_study("images", "resnet-18", head_start=True)).width == 960
    study = small_study("images", {"name": "resnet-18", "pooling": {"mean": [2, 0, 1, 0]}})
    network = build_network(study)
    assert network.width == 64 * 4 + 256
    assert not any("layer4" in name for name in layout_of(network, study).spans)


def test_the_freeze_schedule_sets_each_tensors_first_round():
    freeze = {"stages": 3, "rounds": 3, "then": 1}
    study = small_study("images", "resnet-18", training={"freeze": freeze})
    tensors = {
        t.name.removeprefix("backbone.net."): t
        for t in layout_of(build_network(study), study).tensors
    }
    expected = {
        "conv1.weight": ("weight", None),
        "layer1.1.bn2.running_var": ("running", None),
        "layer2.0.conv1.weight": ("weight", 4),
        "layer3.1.bn2.running_mean": ("running", 4),
        "layer4.0.conv1.weight": ("weight", 1),
        "classifier.bias": ("weight", 1),
        "feature_scaler.std": ("fixed", None),
    }
    assert {name: (tensors[name].role, tensors[name].first_round) for name in expected} == expected
    assert not any("num_batches_tracked" in name for name in tensors)


@pytest.mark.parametrize(
    "keys",
    [{"head_start": True}, {"privacy": {"epsilon": 8}}, {"strategy": {"name": "fedsgd"}}],
    ids=["head start", "privacy", "fedsgd"],
)
def test_running_statistics_are_frozen_for(keys):
    study = small_study("images", "test_resnet", **keys)
    moving = layout_of(build_network(study), study).moving(1)
    assert {tensor.role for tensor in moving.tensors} == {"weight"}


def test_the_flat_buffer_is_in_logical_order_whatever_the_memory_format():
    study = small_study("images", "test_resnet")
    network = build_network(study).to(memory_format=torch.channels_last)
    layout = layout_of(network, study)
    flat = np.arange(layout.size, dtype=np.float32)
    load_flat(network, layout, flat)
    name = "backbone.net.layer1.0.conv1.weight"
    assert np.array_equal(network.state_dict()[name], layout.views(flat)[name])
    assert np.array_equal(read_flat(network, layout), flat)


def test_a_site_builds_a_pretrained_model_without_the_network_or_the_hubs_cache(monkeypatch):
    def refuse(*arguments, **keywords):
        raise SystemExit("a site reached for published weights")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr("timm.models._builder.load_pretrained", refuse)
    assert build_network(small_study("images", {"name": "resnet-18", "pretrained": True})).width


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "timm/resnet18", "local-dir:x", "../x"])
def test_a_name_cannot_point_at_a_place(name):
    with pytest.raises(ValueError, match="pattern"):
        small_study("images", name)


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("images", "resnet18d_", "Did you mean resnet18d"),
        ("images", "resnet18.nobody", r"Use one of .*resnet18\.tv_in1k"),
        ("images", "gru", "does not take images"),
        ("table", "resnet-18", "Use one of linear, mlp, lstm, gru"),
        ("images", "inception_v3", "cannot take records of shape 1 × 32 × 32"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(kind, name, message):
    with pytest.raises(FedwardError, match=message):
        build_network(small_study(kind, name))
