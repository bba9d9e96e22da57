"""The server's time and memory for a head start's whole penalty grid. Prints one JSON line."""

import argparse
import json
import time
import tracemalloc

import numpy as np

from fed_common.study import head_start
from fed_server.ridge import Ridge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=960)
    parser.add_argument("--records", type=int, default=4000)
    options = parser.parse_args()

    random, side, classes = np.random.default_rng(0), options.features + 1, 4
    x = random.random((options.records, side))
    x[:, -1] = 1
    vector = np.zeros(side * (side + 1) // 2 + side * classes)
    head_start.add_products(vector, x, np.eye(classes)[random.integers(classes, size=len(x))])

    tracemalloc.start()
    started = time.process_time()
    ridge = Ridge(vector, options.features)
    ridge.standardise(0.0)
    ridge.solve(head_start.PENALTIES)
    figures = {
        "cpu_seconds": round(time.process_time() - started, 2),
        "sum_mib": round(vector.nbytes / 2**20),
        "solver_mib": round(tracemalloc.get_traced_memory()[1] / 2**20),
    }
    print(json.dumps(vars(options) | figures))


if __name__ == "__main__":
    main()
