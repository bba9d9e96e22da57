"""What the nursery's children do: be the server, be a site, or draw the report's gallery."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from fed_client.data.manifest import load_manifest
from fed_common.errors import FedwardError
from fed_common.logs import start_logging
from fed_common.study.exchange import Learner
from fed_common.study.schema import Study
from fed_lab.cores import TakingTurns, usable_cores
from fed_lab.splits import TEST_SITE

TESTED = "tested.json"
"""Beside a site's share: its test records, which under DP only its own key can tell."""


def preload(*, images: bool, private: bool) -> None:
    """Import once what every child would. torch's optimisers import dynamo at their first use."""
    modules = ["fed_server.daemon", "fed_client.daemon", "fed_client.preparation"]
    modules += ["fed_client.training.learner", "fed_common.models.initial", "torch._dynamo"]
    modules += ["fed_common.models.vision"] * images
    modules += ["fed_client.dp.learner", "dp_accounting"] * private
    for module in modules:
        import_module(module)


def calibrate(study: str) -> None:
    """Find a study's noise once, where the children inherit it. It takes each about a second."""
    from fed_common.study.plan import multiplier_of

    with suppress(FedwardError):  # The server meets it again, and reports it.
        multiplier_of(Study.model_validate_json(study), "update")


def server(state: str, study: str, weights: str | None, dashboard: bool) -> None:
    from fed_server.daemon import Settings, serve

    start_logging()
    sent = Study.model_validate_json(study)
    model = sent.model.model_copy(update={"weights": weights and Path(weights)})
    settings = Settings(address="127.0.0.1:0", dashboard="127.0.0.1:0" if dashboard else "off")
    serve(Path(state), settings, sent.model_copy(update={"model": model}))


def site(
    name: str, state: str, invite: str, share: str, min_sites: int, threads: int, lock: str | None
) -> None:
    import torch

    from fed_client.daemon import serve
    from fed_client.policy import Policy
    from fed_client.preparation import learner_for, parts_for

    def open_learner(study: Study, folder: Path) -> Learner:
        torch.set_num_threads(threads)
        records = load_manifest(Path(share))
        learner = learner_for(study, records, folder)
        Path(share, TESTED).write_text(json.dumps(parts_for(study, records, folder).test.ids))
        return TakingTurns(learner, Path(lock)) if lock else learner

    start_logging()
    policy = Policy(evaluation_only=True) if name == TEST_SITE else Policy(min_sites=min_sites)
    serve(Path(state), name, invite=invite, policy=policy, open_learner=open_learner)


def gallery(model: str, records: str, wrong_cases: int, out: str) -> None:
    import torch

    from fed_lab.gallery import draw_cases

    torch.set_num_threads(usable_cores())
    draw_cases(Path(model), load_manifest(Path(records)), wrong_cases, Path(out))


JOBS: dict[str, Callable[..., None]] = {"server": server, "site": site, "gallery": gallery}
