"""A Flower app whose sites add a constant. `flower_round.py` gives it its work in $PEER_WORK."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from flwr.client import ClientApp, NumPyClient, start_client
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerApp, ServerConfig, start_server
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

WORK = json.loads(Path(os.environ["PEER_WORK"]).read_text())
CONFIG = ServerConfig(num_rounds=WORK["rounds"])


class Site(NumPyClient):
    def fit(self, parameters, config):
        return [values + np.float32(WORK["step"]) for values in parameters], 500, {}


def stamp(round_, parameters, config):
    """Flower calls this for the starting model too."""
    if round_:
        with Path(WORK["stamps"]).open("a") as stamps:
            print(json.dumps([time.monotonic(), float(parameters[0].flat[0])]), file=stamps)
    if round_ == WORK["rounds"]:
        time.sleep(60)  # The server stays, so that its peak memory can be read.


def strategy():
    start = ndarrays_to_parameters([np.zeros(shape, np.float32) for shape in WORK["shapes"]])
    return FedAvg(
        fraction_evaluate=0,
        min_fit_clients=WORK["sites"],
        min_available_clients=WORK["sites"],
        accept_failures=False,
        initial_parameters=start,
        evaluate_fn=stamp,
    )


client = ClientApp(client_fn=lambda context: Site().to_client(), mods=[secaggplus_mod])
server = ServerApp()


@server.main()
def run_securely(grid, context):
    secure = SecAggPlusWorkflow(num_shares=1.0, reconstruction_threshold=WORK["sites"] // 2 + 1)
    DefaultWorkflow(fit_workflow=secure)(grid, LegacyContext(context, CONFIG, strategy()))


if __name__ == "__main__":
    role, address = sys.argv[1:]
    largest = 2**31 - 1  # gRPC's own limit; VGG16 needs more than Flower's default.
    if role == "server":
        start_server(
            server_address=address,
            config=CONFIG,
            strategy=strategy(),
            grpc_max_message_length=largest,
        )
    else:
        start_client(
            server_address=address,
            client=Site().to_client(),
            insecure=True,
            grpc_max_message_length=largest,
        )
