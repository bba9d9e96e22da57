"""Rank 0 passes each request on, and the other ranks work through it too and drop the result.

They hold no link to the server and write nothing to the state folder, from which they read the
study's manifest. So all that leaves the site still goes through rank 0's gate.
"""

import gc
import json
import logging
import secrets
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NoReturn

import numpy as np
from safetensors.numpy import load, save

from fed_client.data.records import Parts
from fed_client.ranks import group
from fed_client.training.learner import make_learner
from fed_common.models.layout import Layout
from fed_common.study.exchange import Contribution, Learner, Request
from fed_common.study.schema import Study

log = logging.getLogger(__name__)

_WITHOUT_THE_NETWORK = ("statistics", "distance")
_TRAINING = ("update", "gradient")


class Leader:
    """Rank 0's learner. `folder` is the study's, and `own` is the one that `learner` writes to."""

    def __init__(self, learner: Learner, study: Study, folder: Path, own: Path) -> None:
        self._learner, self._private = learner, study.private
        paths = {"folder": str(folder.resolve()), "own": str(own.resolve())}
        _order({"study": study.model_dump_json(), **paths})
        with group.together():
            log.info("This site works on %d ranks.", group.size)

    @property
    def layout(self) -> Layout:
        return self._learner.layout

    def compute(self, request: Request) -> Contribution:
        if request.quantity in _WITHOUT_THE_NETWORK:
            return self._learner.compute(request)
        if self._private and request.quantity in _TRAINING:
            # They are drawn once and kept. No other rank may find them missing and draw its own.
            self._learner.compute(replace(request, quantity="statistics", round=0))
        stops: list[BaseException] = []

        def progress(done: float) -> None:
            try:
                request.progress(done)
            except Exception as error:
                stops.append(error)
                raise

        asked = {name: getattr(request, name) for name in ("quantity", "round", "last_included")}
        _order(asked, save({name: np.ascontiguousarray(v) for name, v in request.inputs.items()}))
        with group.together(stops):
            return _compute(self._learner, replace(request, progress=progress))


def _order(words: dict[str, Any] | None = None, tensors: bytes = b"") -> tuple[Any, bytes]:
    """What rank 0 passes, at every rank."""
    try:
        return json.loads(group.announce(json.dumps(words).encode())), group.announce(tensors)
    except RuntimeError:
        group.leave("another rank has stopped")


def _compute(learner: Learner, request: Request) -> Contribution:
    group.meet("the start")  # From here on, rank 0 may write to its folder.
    try:
        return learner.compute(request)
    finally:
        if request.quantity in _TRAINING:
            gc.collect()  # The round's DistributedDataParallel holds a model's worth of buffers.


def follow(parts_of: Callable[[Study, Path], Parts]) -> NoReturn:
    """Obey rank 0 for as long as it runs. `parts_of` reads a study's folder."""
    copy = Path(gettempdir(), f"fedward-{secrets.token_hex(16)}")
    while True:
        words, tensors = _order()
        try:
            with group.together():
                if "study" in words:
                    study, own = Study.model_validate_json(words["study"]), Path(words["own"])
                    learner = make_learner(study, parts_of(study, Path(words["folder"])), copy)
                else:
                    shutil.copytree(own, copy)
                    _compute(learner, Request(inputs=load(tensors), **words))
        except group.CalledOff:
            pass
        except Exception as error:
            log.warning("Rank %d could not go on: %s", group.rank, error)
        finally:
            shutil.rmtree(copy, ignore_errors=True)
