"""A study from consent to its final model. Started again, it goes on from its last commit."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fed_common.decision import Decision, choose_decision
from fed_common.models.file import Weights, read_model, save_model
from fed_common.outcome import RoundRecord
from fed_common.scores import ScoreSheet
from fed_common.study.exchange import Skipped
from fed_common.study.quantities import quantities_in
from fed_server import selection
from fed_server.conduct import Conduct
from fed_server.consent import convene
from fed_server.opening import open_study
from fed_server.state import final_model, initial_model
from fed_server.strategies import run_round
from fed_server.summing import Summing

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, conduct: Conduct) -> None:
        self._conduct, self._store, self._study = conduct, conduct.store, conduct.store.study
        initial = read_model(initial_model(self._store.state, self._store.number))
        self._layout, self._counters = initial.weights.layout, initial.weights.counters
        self._decision = initial.decision
        self._summing = Summing(conduct, self._layout)
        self._records: list[RoundRecord] = []
        for record in self._store.rounds():
            self._remember(record)
        self._model, self._strategy_state = (
            self._store.checkpoint(self._latest()) if self._records else (initial.weights.flat, {})
        )

    def run(self) -> None:
        study = self._study
        convene(self._conduct)
        if record := self._store.stepped(len(self._records)):
            # Its sums are spent. Summing again on the old model, short of a site, would show it.
            self._model, self._strategy_state = self._store.checkpoint(record.round)
            self._validate_and_commit(record, time.monotonic())
        if not self._records:
            self._open()
        for round_ in range(len(self._records), study.test_round if study.goal == "train" else 0):
            if selection.should_stop(study, self._records):
                log.info("Stopping early, as the validation loss no longer falls.")
                break
            self._train(round_)
        if study.goal != "statistics":
            self._test()

    def _open(self) -> None:
        began = time.monotonic()
        opening = open_study(self._study, self._layout, self._model, partial(self._summing.ask, 0))
        self._model = opening.model
        self._validate_and_commit(RoundRecord(0, 0, list(opening.statistics.sites)), began)

    def _train(self, round_: int) -> None:
        began, ask = time.monotonic(), partial(self._summing.ask, round_)
        try:
            step = run_round(
                self._study, self._layout, round_, self._model, self._strategy_state, ask
            )
        except Skipped as why:
            log.warning("Skipped round %d: %s.", round_, why)
            self._commit(RoundRecord(round_, 0, [], skipped=str(why)), began)
            return
        self._model, self._strategy_state = step.model, step.state
        record = RoundRecord(
            round_, 0, list(step.sites), strategy=step.strategy, divergence=step.divergence
        )
        self._validate_and_commit(record, began)

    def _validate_and_commit(self, record: RoundRecord, began: float) -> None:
        with ThreadPoolExecutor(1) as writer:  # The disk works while the sites validate.
            saved = writer.submit(
                self._store.save_checkpoint, record, self._model, self._strategy_state
            )
            if "validation" in quantities_in(self._study, record.round):
                with suppress(Skipped):  # The model stands, but cannot be chosen as the best.
                    self._summing.ask(record.round, "validation", model=self._model)
            saved.result()
        if sheet := self._store.sheet(record.round, "validation"):
            metrics, by_site = selection.round_metrics(self._study, sheet)
            record = replace(record, validators=list(sheet.sites), metrics=metrics, by_site=by_site)
        self._commit(record, began)

    def _commit(self, record: RoundRecord, began: float) -> None:
        self._remember(record := replace(record, seconds=time.monotonic() - began))
        keep = selection.contenders(self._study, self._records) | {self._latest()}
        self._store.commit(record, self._best(), keep)
        f1 = record.metrics.get("f1")
        scored = "" if f1 is None else f", validation F1 {f1:.3f}"
        if scored and self._study.private:
            scored += " (noised)"
        log.info(
            "Round %d: %d sites, %.1f s%s.", record.round, len(record.sites), record.seconds, scored
        )

    def _remember(self, record: RoundRecord) -> None:
        self._records.append(record)
        if record.round:
            self._summing.last_included.update(dict.fromkeys(record.sites, record.round))

    def _latest(self) -> int:
        return next(record.round for record in reversed(self._records) if not record.skipped)

    def _best(self) -> int:
        best = selection.best_round(self._study, self._records)
        return self._latest() if best is None else best

    def _test(self) -> None:
        study, best = self._study, self._best()
        if best != self._latest():
            self._model, _ = self._store.checkpoint(best)
        decision = (study.goal == "evaluate" and self._decision) or Decision.plain(study)
        if validation := self._store.sheet(best, "validation"):
            sheet = ScoreSheet(study, test=False, private=study.private)
            decision = choose_decision(
                study, sheet.read(validation.values, validation.summed_noise)
            )
        name = "external_test" if study.test_site else "test"
        self._summing.ask(study.test_round, name, model=self._model, decision=decision.to_array())
        weights = Weights(self._layout, self._model, self._counters)
        save_model(final_model(self._store.state, self._store.number), study, weights, decision)
