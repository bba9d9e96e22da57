"""One study, from start to finish, on a real server and real sites over loopback."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fed_client.data.manifest import save_manifest
from fed_client.data.records import Records
from fed_client.data.split import fit_for_privacy
from fed_common.errors import FedwardError
from fed_common.outcome import Outcome
from fed_common.study.schema import Study
from fed_common.study.yaml_file import validated
from fed_lab.cores import lanes_for, usable_cores
from fed_lab.jobs import TESTED
from fed_lab.nursery import Nursery, failure, last_lines
from fed_lab.splits import TEST_SITE
from fed_server.export import read_outcome
from fed_server.invites import invite
from fed_server.snapshot import Snapshot
from fed_server.status import read_snapshot

_SERVER = "The server"
# Seconds between looks at the server: short while a study may be, and then too long to cost much.
_POLL = (0.03, 0.5)
# The server starts, and every site joins, within this time or something is wrong.
_JOIN_SECONDS = 600


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    model: Path | None
    folder: Path

    def tested_at(self, site: str) -> list[str]:
        """The ids of a site's test records."""
        return list(json.loads((self.folder / "shares" / site / TESTED).read_bytes()))


def for_the_lab(study: Study, *, tested: bool, **changes: object) -> Study:
    """The study for the lab's own sites, with results per site unless it says otherwise."""
    keys = study.model_dump()
    keys["model"]["weights"] = study.model.weights
    if "by_site" not in study.evidence.model_fields_set:
        keys["evidence"]["by_site"] = True
    keys |= {"sites": None, "test_site": TEST_SITE if tested else None, **changes}
    return validated(Study, keys, f"Study {study.name}")


def require_enough(study: Study, sites: Mapping[str, Records]) -> None:
    if len(sites) < study.min_sites:
        raise FedwardError(
            f"The study needs {study.min_sites} sites in a sum, and the split gives {len(sites)}.",
            f"Use more sites, or --set min_sites={len(sites)}. Below 3, a sum hides little.",
        )


def left_out_for_privacy(study: Study, sites: Mapping[str, Records]) -> list[str]:
    """What the sites will only tell their own logs."""
    count = sum(len(fit_for_privacy(study, records)[1]) for records in sites.values())
    note = f"Left out for differential privacy, as copies of another patient's image: {count:,}."
    return [note] if count else []


@contextmanager
def federate(
    nursery: Nursery,
    study: Study,
    sites: Mapping[str, Records],
    test: Records | None,
    *,
    watch: Callable[[Snapshot], None] | None = None,
    logs: Path,
) -> Iterator[Finished]:
    """The daemons and their files last as long as the block. After a failure, `logs` has theirs."""
    folder = Path(tempfile.mkdtemp(dir=nursery.folder))
    state = folder / "server"
    (folder / "logs").mkdir()
    shares = {**sites, **({} if test is None else {TEST_SITE: test})}
    for name, records in shares.items():
        save_manifest(records, folder / "shares" / name)
    who = {folder / "logs" / f"site-{name}.log": f"The site {name}" for name in shares}
    who[folder / "logs" / "server.log"] = _SERVER
    try:
        nursery.start(
            "server",
            folder / "logs" / "server.log",
            state=state,
            study=study.model_dump_json(),
            weights=study.model.weights,
            dashboard=watch is not None,
        )
        snapshots = _snapshots(nursery, state, who)
        next(snapshots)
        _start_sites(nursery, study, sites, invite(state, list(shares)), folder)
        began = time.monotonic()
        for snapshot in snapshots:
            if snapshot["studies"][-1]["state"] != "waiting":
                began = time.monotonic()
            if watch:
                watch(snapshot)
            if snapshot["studies"][-1]["state"] == "finished":
                break
            _require_health(snapshot, folder / "logs", time.monotonic() - began)
    except FedwardError as error:
        shutil.copytree(folder / "logs", logs, dirs_exist_ok=True)
        raise FedwardError(error.cause, f"{error.hint} The logs are in {logs}.") from None
    outcome, model = read_outcome(state)
    yield Finished(outcome, model, folder)
    nursery.stop()
    shutil.rmtree(folder, ignore_errors=True)


def _start_sites(
    nursery: Nursery,
    study: Study,
    sites: Mapping[str, Records],
    codes: Mapping[str, str],
    folder: Path,
) -> None:
    cores = usable_cores()
    lanes = lanes_for({name: int(each.view_counts.sum()) for name, each in sites.items()}, cores)
    for name, code in codes.items():
        lane = lanes.get(name)
        if study.data.kind != "images":  # Small steps gain nothing from threads, or from turns.
            threads, lock = 1, None
        elif lane is None:  # The test site works while the others rest.
            threads, lock = cores, None
        else:
            threads, lock = lane.threads, folder / f"lane-{lane.number}.lock"
        nursery.start(
            "site",
            folder / "logs" / f"site-{name}.log",
            name=name,
            state=folder / "sites" / name,
            invite=code,
            share=folder / "shares" / name,
            min_sites=study.min_sites,
            threads=threads,
            lock=lock,
        )


def _snapshots(nursery: Nursery, state: Path, who: Mapping[Path, str]) -> Iterator[Snapshot]:
    """The running server's view, again and again, for as long as every process lives."""
    began = answered = time.monotonic()
    while True:
        for log, code in nursery.ended().items():
            raise failure(who[log], log, code)
        snapshot = None
        with suppress(FedwardError):  # The server has yet to make its folder.
            snapshot = read_snapshot(state)
        if snapshot and snapshot["running"] and snapshot["studies"]:
            yield snapshot
            answered = time.monotonic()
        elif time.monotonic() - answered > _JOIN_SECONDS:
            raise FedwardError("The server does not answer.", "Check the machine's free memory.")
        time.sleep(min(_POLL[0] + (time.monotonic() - began) / 100, _POLL[1]))


def _require_health(snapshot: Snapshot, logs: Path, waited: float) -> None:
    """A real server would wait for people to put things right. In a lab, nobody will."""
    study = snapshot["studies"][-1]
    hint = "Change the study or the data, and run it again."
    for site in snapshot["sites"]:
        if site["state"] in ("failed", "declined"):
            said = last_lines(logs / f"site-{site['name']}.log")
            raise FedwardError(
                f"The site {site['name']} {site['state']}: {site['reason']}\n{said}", hint
            )
    stuck = study["state"] == "waiting" and waited > _JOIN_SECONDS
    if stuck or study["state"] in ("paused", "failed", "cancelled"):
        raise FedwardError(f"The study stopped ({study['state']}): {study['reason']}", hint)
