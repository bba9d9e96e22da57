"""From a site's files to its learner for one study. This is the check that precedes consent."""

import logging
import secrets
from pathlib import Path

import numpy as np

from fed_client.data.manifest import has_manifest, load_manifest, save_manifest
from fed_client.data.records import Parts, Records
from fed_client.data.split import fit_for_privacy, split
from fed_client.data.survey import survey
from fed_client.policy import read_policy
from fed_client.ranks import group
from fed_client.ranks.orders import Leader
from fed_client.training.learner import make_learner
from fed_common.errors import FedwardError
from fed_common.files import private_folder, write_whole
from fed_common.progress import Progress
from fed_common.study.exchange import Learner
from fed_common.study.schema import Study

log = logging.getLogger(__name__)

_MANIFEST = "manifest"


def learner_from_files(study: Study, data: str | None, folder: Path, progress: Progress) -> Learner:
    """List the records once. Files that arrive later wait for the next study."""
    manifest = folder / _MANIFEST
    if not has_manifest(manifest):
        if data is None:
            raise FedwardError(
                "This site has not been told where its data is.",
                "Run `fed-client approve --data PATH`.",
            )
        found = survey(study.data, Path(data), _state_of(folder) / "cache", progress=progress)
        records = found.require_clean()
        for problem in found.problems:
            log.warning("%s: %s", problem.where, problem.cause)
        for label, count in found.ignored.items():
            log.info("The study ignores the %d records labelled %s.", count, label)
        if not read_policy(_state_of(folder)).evaluation_only:
            records = _without_copies(study, records)  # The guarantee is for the saved list.
        save_manifest(records, manifest)
    return learner_for(study, load_manifest(manifest), folder)


def learner_for(study: Study, records: Records, folder: Path) -> Learner:
    """`folder` is the study's own, inside the site's state folder."""
    parts, own = parts_for(study, records, folder), private_folder(folder / "learner")
    sizes = len(parts.training), len(parts.validation), len(parts.test)
    log.info("Records: %d for training, %d for validation, %d for the test.", *sizes)
    if group.size == 1:
        return make_learner(study, parts, own)
    group.use_own_gpu()
    return Leader(make_learner(study, parts, own), study, folder, own)


def parts_for(study: Study, records: Records, folder: Path) -> Parts:
    """The same parts each time, for as long as the site keeps its state folder."""
    if read_policy(_state_of(folder)).evaluation_only:
        none = records.take(np.empty(0, np.int64))
        return Parts(none, none, records)
    return split(study, _without_copies(study, records), _split_key(_state_of(folder)))


def _without_copies(study: Study, records: Records) -> Records:
    records, left_out = fit_for_privacy(study, records)
    for problem in left_out:
        log.warning("%s %s", problem.where, problem.cause)
    return records


def listed_parts(study: Study, folder: Path) -> Parts:
    """For a site's other ranks, once rank 0 has listed the records."""
    if not has_manifest(folder / _MANIFEST):
        raise FedwardError(
            f"This machine cannot see {folder / _MANIFEST}.",
            "Share the site's state folder with it, at the same path and for the same user.",
        )
    return parts_for(study, load_manifest(folder / _MANIFEST), folder)


def _state_of(study_folder: Path) -> Path:
    return study_folder.parents[1]


def _split_key(state: Path) -> bytes:
    path = state / "split.key"
    if not path.exists():
        write_whole(path, secrets.token_bytes(32))
    return path.read_bytes()
