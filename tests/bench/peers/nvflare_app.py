"""An NVFlare job whose sites add a constant. `nvflare_round.py` gives it its work in $PEER_WORK."""

import json
import os
import sys
import time
from pathlib import Path

import torch

WORK = json.loads(Path(os.environ["PEER_WORK"]).read_text())


class Tensors(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tensors = torch.nn.ParameterList(map(torch.zeros, WORK["shapes"]))


def serve():
    from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
    from nvflare.recipe import SimEnv
    from nvflare_app import Tensors  # The job names the class by its module, which is not __main__.

    sites = WORK["sites"]
    recipe = FedAvgRecipe(
        name="peer",
        model=Tensors(),
        min_clients=sites,
        num_rounds=WORK["rounds"] + 1,
        train_script="nvflare_app.py",
        server_expected_format="pytorch",
    )
    workspace = str(Path("run").absolute())
    recipe.execute(SimEnv(num_clients=sites, workspace_root=workspace, log_config="concise"))


def take_part():
    import nvflare.client as flare

    flare.init()
    for finished, _ in enumerate(iter(flare.is_running, False)):
        model = flare.receive()
        if flare.get_site_name() == "site-1" and finished:
            first = float(model.params["tensors.0"].flatten()[0])
            with Path(WORK["stamps"]).open("a") as stamps:
                stamps.write(json.dumps([time.monotonic(), first]) + "\n")  # NVFlare takes print.
        moved = {name: values + WORK["step"] for name, values in model.params.items()}
        flare.send(flare.FLModel(params=moved, meta={"NUM_STEPS_CURRENT_ROUND": 500}))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["server"] else take_part()
