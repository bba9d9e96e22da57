"""One site on several processes, under `torchrun`. Rank 0 speaks for the site."""

import os


def torchrun_rank() -> int | None:
    """This process's rank, if `torchrun` started it beside others."""
    if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1:
        return int(os.environ["RANK"])
    return None
