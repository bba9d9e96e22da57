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
from fed_client.training.learner import make_learner
from fed_client.worker import Progress
from fed_common.errors import FedwardError
from fed_common.files import private_folder, write_whole
from fed_common.study.exchange import Learner
from fed_common.study.schema import Study

log = logging.getLogger(__name__)


def learner_from_files(study: Study, data: str | None, folder: Path, progress: Progress) -> Learner:
    """List the records once. Files that arrive later wait for the next study."""
    manifest = folder / "manifest"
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
        save_manifest(records, manifest)
    return learner_for(study, load_manifest(manifest), folder)


def learner_for(study: Study, records: Records, folder: Path) -> Learner:
    """`folder` is the study's own, inside the site's state folder."""
    if read_policy(_state_of(folder)).evaluation_only:
        none = records.take(np.empty(0, np.int64))
        parts = Parts(none, none, records)
    else:
        records, left_out = fit_for_privacy(study, records)
        for problem in left_out:
            log.warning("%s %s", problem.where, problem.cause)
        parts = split(study, records, _split_key(_state_of(folder)))
    sizes = len(parts.training), len(parts.validation), len(parts.test)
    log.info("Records: %d for training, %d for validation, %d for the test.", *sizes)
    return make_learner(study, parts, private_folder(folder / "learner"))


def _state_of(study_folder: Path) -> Path:
    return study_folder.parents[1]


def _split_key(state: Path) -> bytes:
    path = state / "split.key"
    if not path.exists():
        write_whole(path, secrets.token_bytes(32))
    return path.read_bytes()
