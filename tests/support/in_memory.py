"""A federation of real learners and the real server methods, joined by plain sums."""

import math
from dataclasses import dataclass, field

import numpy as np

from fed_common.decision import choose_decision
from fed_common.outcome import RoundRecord, Sheet
from fed_common.scores import ScoreSheet
from fed_common.study.exchange import Request, Summed
from fed_common.study.plan import noise_of, validated_rounds
from fed_common.study.quantities import quantities_in, quantity
from fed_server import selection
from fed_server.opening import open_study
from fed_server.strategies import run_round


def federate(study, parts_by_site, folder, model=None):
    """A federation of `{site: Parts}`. It starts from the study's initial model, or `model`."""
    from fed_client.training.learner import make_learner
    from fed_common.models.file import read_model
    from fed_common.models.initial import write_initial_model

    learners = {}
    for site, parts in parts_by_site.items():
        (folder / site).mkdir(parents=True, exist_ok=True)
        learners[site] = make_learner(study, parts, folder / site)
    if model is None:
        write_initial_model(study, folder / "initial.safetensors")
        model = read_model(folder / "initial.safetensors").weights.flat
    return InMemory(study, learners, model)


@dataclass
class InMemory:
    """Use `run()`, or `open()`, `step()` and `validate()` one at a time."""

    study: object
    learners: dict
    model: np.ndarray
    round: int = 0
    state: dict = field(default_factory=dict)
    absent: set = field(default_factory=set)
    """Sites that are left out of every sum for as long as they are listed here."""
    given: dict = field(default_factory=dict)
    """(site, round, quantity) to contribution, for round 0 and the round in hand."""
    last_included: dict = field(default_factory=dict)
    records: list = field(default_factory=list)
    candidates: dict = field(default_factory=dict)
    """Round to (model, validation sheet), for the rounds that could still be the best."""
    statistics: Summed | None = None

    @property
    def layout(self):
        return next(iter(self.learners.values())).layout

    def ask(self, name, /, **inputs):
        assert name in quantities_in(self.study, self.round), f"{name} in round {self.round}"
        asked = quantity(name, self.study, self.layout, self.round)
        assert {key: len(vector) for key, vector in inputs.items()} == asked.inputs
        inputs = {key: _read_only(vector) for key, vector in inputs.items()}
        total, weight, by_site = np.zeros(asked.size), 0.0, {}
        sites = tuple(sorted(set(self.learners) - self.absent))
        for site in sites:
            given = self._contribution(site, name, inputs)
            assert given.values.shape == total.shape
            assert np.isfinite(given.values).all(), f"{site}'s {name} is not finite"
            total += given.values.astype(np.float64) * (given.weight if asked.averaged else 1)
            weight += given.weight
            if asked.scores and self.study.evidence.by_site:
                by_site[site] = given.values
        if asked.averaged:
            return Summed((total / weight).astype(np.float32), sites, weight)
        return Summed(total, sites, by_site=by_site)

    def _contribution(self, site, name, inputs):
        request = Request(
            name,
            self.round,
            inputs,
            earlier=lambda round_, earlier: self.given.get((site, round_, earlier)),
            last_included=self.last_included.get(site, 0),
        )
        given = self.learners[site].compute(request)
        if name != "head_start":  # Large, and never read again.
            self.given[site, self.round, name] = given
        return given

    def open(self):
        opening = open_study(self.study, self.layout, _read_only(self.model), self.ask)
        self.model, self.statistics = opening.model, opening.statistics
        return opening

    def step(self, commit=True):
        """The next round's training. With commit=False it is computed, then lost."""
        self.round += 1
        self.given = {key: given for key, given in self.given.items() if key[1] == 0}
        state = {name: _read_only(vector) for name, vector in self.state.items()}
        stepped = run_round(
            self.study, self.layout, self.round, _read_only(self.model), state, self.ask
        )
        if commit:
            self.model, self.state = stepped.model, stepped.state
            self.last_included |= dict.fromkeys(stepped.sites, self.round)
        return stepped

    def validate(self):
        """The metrics of the model in hand."""
        summed = self.ask("validation", model=self.model)
        sheet = Sheet(summed.values, summed.sites, noise_of(self.study, "validation"))
        metrics, _ = selection.round_metrics(self.study, sheet)
        sites = list(summed.sites)
        self.records.append(RoundRecord(self.round, 0.0, sites, sites, metrics))
        self.candidates[self.round] = (self.model, sheet)
        kept = selection.contenders(self.study, self.records)
        self.candidates = {round_: self.candidates[round_] for round_ in kept}
        return metrics

    def run(self, each=lambda record: None):
        """Round 0 and every round. `each` gets each validated round's record."""
        for round_ in range(self.study.rounds + 1):
            self.step() if round_ else self.open()
            if round_ in validated_rounds(self.study):
                self.validate()
                each(self.records[-1])
                if selection.should_stop(self.study, self.records):
                    break
        return self

    def best(self):
        """The best round's record, model and decision."""
        round_ = selection.best_round(self.study, self.records)
        model, sheet = self.candidates[round_]
        reader = ScoreSheet(self.study, test=False, private=self.study.private)
        scores = reader.read(sheet.values, sheet.noise * math.sqrt(len(sheet.sites)))
        record = next(record for record in self.records if record.round == round_)
        return record, model, choose_decision(self.study, scores)

    def test(self):
        """The best model's metrics on the sites' test parts."""
        _, model, decision = self.best()
        self.round = self.study.test_round
        summed = self.ask("test", model=model, decision=decision.to_array())
        noise = noise_of(self.study, "test") * math.sqrt(len(summed.sites))
        reader = ScoreSheet(self.study, test=True, private=self.study.private)
        return reader.read(summed.values, noise).summary()


def _read_only(vector):
    view = vector.view()
    view.flags.writeable = False
    return view
