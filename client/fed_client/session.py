"""A site's answers to the server, for as long as one link lasts."""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from fed_client.consent import Consent, Part
from fed_client.ending import close_study
from fed_client.enrolment import Identity
from fed_client.gate import require_consent
from fed_client.refusal import Refuse, code_for
from fed_client.releases import Release
from fed_client.worker import STOP_SECONDS, Job, Worker
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.progress import Progress
from fed_common.secure_sum.site import SiteSum
from fed_common.secure_sum.terms import Terms, UnsafeSum, inputs_digest
from fed_common.study.exchange import Request
from fed_common.study.quantities import Quantity
from fed_common.wire import messages as m
from fed_common.wire.codes import SiteCode
from fed_common.wire.frames import PeerError
from fed_common.wire.link import Link, LinkLost

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_WORTH_ANOTHER_TRY = (SiteCode.DISK_FULL, SiteCode.FAULT)

Show = Callable[[str, str], None]
"""Tells `fed-client status` the site's state, and a detail."""


class Session:
    def __init__(
        self,
        link: Link,
        state: Database,
        identity: Identity,
        consent: Consent,
        worker: Worker,
        show: Show,
    ) -> None:
        self._link, self._state, self._identity = link, state, identity
        self._consent, self._worker, self._show = consent, worker, show
        self._holding: tuple[Part, Release] | None = None
        self._sum: SiteSum | None = None
        self._logged = ""
        self._answers: dict[type[m.Message], Callable[[Any], m.Message | None]] = {
            m.Poll: self._poll,
            m.Certificate: self._renew,
            m.Ended: self._end,
            m.Task: self._task,
            m.Begin: self._begin,
            m.KeyList: lambda keys: self._open_sum().share(keys),
            m.Sealed: self._upload,
            m.Survivors: self._sign,
            m.Signatures: lambda signatures: self._open_sum().reveal(signatures),
            m.Disclose: self._disclose,
        }

    def run(self) -> NoReturn:
        """Until the link is lost, or the server breaks the protocol."""
        while True:
            message = self._link.receive(*self._answers)
            try:
                reply = self._answers[type(message)](message)
            except (LinkLost, PeerError):
                raise
            except Exception as error:
                reply = self._refuse(error)
            if reply is not None:
                self._link.send(reply)

    def _refuse(self, error: Exception) -> m.Refusal:
        code, self._sum = code_for(error), None
        for _ in self._link.chunks():
            pass
        if (said := f"{code.name} {error}") != self._logged:
            self._logged = said
            unforeseen = code == SiteCode.FAULT and not isinstance(error, FedwardError)
            why = error if isinstance(error, Refuse) else f"{code.value}. {error}"
            log.warning("This site said no: %s", why, exc_info=error if unforeseen else None)
            with suppress(sqlite3.Error):
                self._state.audit("refused", code=code.name, detail=str(error)[:500])
        return m.Refusal(code=code.name)

    def _poll(self, poll: m.Poll) -> m.Standing:
        state, code = self._consent.consider(poll.offer)
        if self._holding and self._holding[0] is not self._consent.part:
            self._holding = self._sum = None
        self._show(state, code.value if code else "")
        rows = self._state.run("SELECT run FROM studies WHERE ended ISNULL LIMIT 64")
        return m.Standing(state=state, code=code and code.name, unfinished=[r[0] for r in rows])

    def _renew(self, certificate: m.Certificate) -> m.Done:
        self._identity.keep_certificate(certificate.pem)
        log.info("This site's certificate was renewed.")
        return m.Done()

    def _end(self, ended: m.Ended) -> m.Done:
        if ended.run == self._consent.run:
            self._consent.put_aside()
            self._holding = self._sum = None
        close_study(self._state, self._link, ended)
        return m.Done()

    def _task(self, task: m.Task) -> m.Done:
        self._holding = self._sum = None
        part = self._consent.part
        if part is None or part.run != task.run:
            raise Refuse(SiteCode.NOT_TAKING_PART)
        wanted = part.gate.admit(task)
        release = part.gate.releases.recall(task, wanted)
        if release is None:
            job = self._job_for(part, task, wanted)
            if not self._see_through(part, task, job):
                return m.Done()
            release = job.future.result()
        self._holding = part, release
        return m.Done()

    def _job_for(self, part: Part, task: m.Task, wanted: Quantity) -> Job[Release]:
        """The job that went on while the link was down, or else a new one."""
        job, key = self._worker.job, (task.run, task.round, task.quantity, inputs_digest(task))
        if job and job.key == key and not job.stopped:
            error = job.future.exception() if job.future.done() else None
            if error is None or code_for(error) not in _WORTH_ANOTHER_TRY:
                return job
        if not self._worker.stop(STOP_SECONDS):  # It still reads the buffers that inputs fill.
            raise Refuse(SiteCode.NO_PROGRESS)
        self._worker.job = None
        inputs = part.inputs.fetch(self._link, task, wanted, part.learner.layout)
        releases = part.gate.releases

        def work(progress: Progress) -> Release:
            included = releases.last_included(task)
            request = Request(
                task.quantity, task.round, inputs, releases.earlier, included, progress
            )
            return releases.release(task, wanted, partial(part.learner.compute, request))

        if wanted.averaged:
            log.info("Round %d of %d: training.", task.round, part.study.rounds)
        return self._worker.start(key, work)

    def _see_through(self, part: Part, task: m.Task, job: Job[Release]) -> bool:
        """Send heartbeats until the job ends. False if the server called it off."""
        seen = 0
        while not job.ends_within(_HEARTBEAT_SECONDS):
            self._show("working", f"{task.quantity} of round {task.round}, {job.done:.0%}")
            try:
                require_consent(self._state, part.number, part.study)
            except Refuse:
                self._worker.stop(0)
                raise
            # A share of the work would tell how many records there are: under DP none is sent.
            done = None if part.study.private else round(job.done, 1)
            advanced, seen = job.steps > seen, job.steps
            self._link.send(m.Working(advanced=advanced, done=done))
            if self._link.receive(m.Proceed).stop:
                self._worker.stop(0)
                return False
        return True

    def _held(self) -> tuple[Part, Release]:
        if self._holding is None:
            raise UnsafeSum("a sum with no task before it")
        return self._holding

    def _open_sum(self) -> SiteSum:
        if self._sum is None:
            raise UnsafeSum("a step of a sum that has not begun")
        return self._sum

    def _begin(self, begin: m.Begin) -> m.Advert:
        part, release = self._held()
        site, test_site = self._identity.site, part.study.test_site
        alone = site == test_site
        roster = {name: key for name, key in part.roster.items() if (name == test_site) == alone}
        terms = Terms(
            part.digest, release.task, begin, roster, 1 if alone else part.study.min_sites
        )
        signed = part.gate.releases.signed(release.task.round, terms.step)
        self._sum = SiteSum(terms, site, self._identity.key, signed)
        return self._sum.advert

    def _upload(self, sealed: m.Sealed) -> None:
        (part, release), own = self._held(), self._open_sum()
        self._link.send(m.Vector(), *part.gate.masked(release, own.terms, own.mask(sealed)))

    def _sign(self, survivors: m.Survivors) -> m.Signed:
        (part, release), own = self._held(), self._open_sum()
        save = partial(part.gate.releases.save_signed, release.task.round, own.terms.step)
        return own.sign(survivors, save)

    def _disclose(self, _: m.Disclose) -> None:
        part, release = self._held()
        self._link.send(m.Vector(), *part.gate.disclosed(release))
