"""The one way out of a site. It checks the policy and the plan, and writes the audit log."""

import logging
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from fed_client import ledger
from fed_client.policy import read_policy
from fed_client.refusal import Refuse
from fed_client.releases import Release, Releases
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.models.layout import Layout
from fed_common.secure_sum.fixed_point import Scaled, Wide, bounds_ring
from fed_common.secure_sum.masks import Masks
from fed_common.secure_sum.terms import Terms, UnsafeSum
from fed_common.study import plan
from fed_common.study.quantities import Quantity, quantities_in, quantity
from fed_common.study.schema import Study
from fed_common.wire.codes import SiteCode
from fed_common.wire.messages import Begin, Task

log = logging.getLogger(__name__)

Words = Iterator[NDArray[Any]]


def require_consent(state: Database, number: int, study: Study) -> None:
    """Whatever may change while a study runs: the staff's answer, a pause, the policy."""
    answer = state.value("SELECT answer FROM studies WHERE number = ? AND ended ISNULL", number)
    if answer != "approved" or state.setting("paused"):
        raise Refuse(SiteCode.NOT_TAKING_PART)
    require_policy(state, number, study)


def require_policy(state: Database, number: int, study: Study) -> None:
    try:
        policy = read_policy(state.folder)
    except FedwardError as error:
        raise Refuse(SiteCode.BAD_POLICY, str(error)) from None
    if objection := policy.objection(study, state.setting("site")):
        raise Refuse(objection)
    ledger.require_budget(state, number, study, policy)


class Gate:
    def __init__(self, state: Database, number: int, study: Study, layout: Layout) -> None:
        self._state, self._number, self._study, self._layout = state, number, study, layout
        self.releases = Releases(state, number, study.private)

    def admit(self, task: Task) -> Quantity:
        study = self._study
        self._require_open()
        if study.test_site == self._state.setting("site"):
            allowed = (task.round, task.quantity) == (study.test_round, "external_test")
        else:
            allowed = task.quantity in quantities_in(study, task.round) and (
                not study.private or plan.covers(study, task.quantity, task.round)
            )
        if not allowed:
            raise Refuse(SiteCode.NOT_IN_PLAN, f"{task.quantity} in round {task.round}")
        return quantity(task.quantity, study, self._layout, task.round)

    def _require_open(self) -> None:
        require_consent(self._state, self._number, self._study)
        if not ledger.is_charged(self._state, self._number):
            raise Refuse(SiteCode.NOT_TAKING_PART)

    def masked(self, release: Release, terms: Terms, masks: Masks) -> tuple[int, Words]:
        """The size and the chunks of a masked vector, once its leaving is on disk."""
        size, chunks = _encoded(release, terms.begin)
        self._leaving("sent", release, terms.step, size, terms.begin.scale)

        def masked_chunks() -> Words:
            for chunk in chunks:
                masks.apply(chunk)
                yield chunk

        return size, masked_chunks()

    def disclosed(self, release: Release) -> tuple[int, Words]:
        """The site's own scores, unmasked, where the study that it approved says so."""
        if not (self._study.evidence.by_site and release.quantity.scores):
            raise Refuse(SiteCode.NOT_IN_PLAN, f"to disclose its {release.quantity.name}")
        size, chunks = _encoded(release, Begin(bounds=False, attempt=0, scale=[]))
        self._leaving("disclosed", release, release.quantity.name, size, [])
        return size, chunks

    def _leaving(
        self, event: str, release: Release, step: str, size: int, scale: list[int]
    ) -> None:
        self._require_open()
        with self._state.transaction():
            self.releases.record(release)
            if scale:
                self.releases.keep_scale(release.task, scale)
            where = {"study": self._number, "round": release.task.round, "quantity": step}
            self._state.audit(event, **where, bytes=size, digest=release.digest.hex())


def _encoded(release: Release, begin: Begin) -> tuple[int, Words]:
    wanted, own, bounds = release.quantity, release.contribution, release.bounds
    if bounds is not None and not begin.bounds:
        if len(begin.scale) != len(bounds):
            raise UnsafeSum("a scale of the wrong length")
        scaled = Scaled(wanted.segments, begin.scale)
        chunks = scaled.encode(own.values, own.weight)
        if not scaled.fits(bounds):
            # No sum of bounds gives such a scale. A refusal would tell the server the size of
            # this one site's values, so it gets a sum that says nothing.
            log.error("The server chose a scale that this site's values do not fit. It gets noise.")
            chunks = scaled.noise()
        return scaled.words * scaled.word.itemsize, chunks
    if begin.scale or begin.bounds != wanted.averaged:
        raise UnsafeSum(f"bounds or a scale for {wanted.name}, which has none")
    wide = (
        Wide(wanted.size, wanted.fraction_bits) if bounds is None else bounds_ring(wanted.segments)
    )
    return wide.words * wide.word.itemsize, wide.encode(own.values if bounds is None else bounds)
