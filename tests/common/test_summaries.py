import pytest
import torch

from fed_common.models.network import build_network
from support.learning import small_study


@pytest.mark.parametrize(
    ("summary", "expected"),
    [("deviation", [2, 0, 0]), ("last-deviation", [3, 0, 0]), ("ever", [])],
)
def test_a_summary_follows_carried_values_and_ignores_the_padding(summary, expected):
    sequence = torch.full((1, 6, 3), torch.nan)
    sequence[0, 0, 0], sequence[0, 2, 0], sequence[0, 3, 1] = 1, -3, 0
    network = build_network(small_study("events", {"name": "linear", "summaries": [summary]}))
    measured = [0.5, 0.25, 0] + [1, 1, 0] * (summary == "ever")
    assert network.features(sequence)[0].tolist() == expected + measured


@pytest.mark.parametrize("model", ["mlp", "gru"])
def test_every_model_of_sequences_takes_the_summary_of_masks(model):
    study = small_study("events", {"name": model, "summaries": ["ever", "deviation"]})
    assert build_network(study)(torch.zeros(2, 6, 3)).shape == (2, 2)
