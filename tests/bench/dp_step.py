"""Records per second of Fedward's DP-SGD step in float32, beside each of Opacus's modes.

    python tests/bench/dp_step.py [mlp|lstm|resnet18 ...] [--alone] [--cpu-time]

One line of JSON per model. Every contender runs in a process of its own, on the same model and
batch, so its peak memory is its own. Opacus's figures are those of its fastest mode.
"""

import argparse
import importlib.util
import json
import math
import resource
import statistics
import subprocess
import sys
import time

import torch
from peers.opacus_step import MODES, WORK, stepper
from torch.nn import functional


def fedward_stepper(model, x, y):
    """The calls that `PrivateSteps` makes for a step, on a model that no study names."""
    from fed_client.dp.clipping import ClippedSum, records_per_pass
    from fed_client.dp.noise import Noise
    from fed_client.dp.slots import EMPTY, padded, secret_passes
    from fed_client.training.allocator import keep_freed_memory
    from fed_common.study.training import Training

    keep_freed_memory()
    if x.ndim == 4:  # As a site lays out every image model.
        model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    weights, noise = list(model.parameters()), Noise()
    total = ClippedSum(
        weights, lambda x, y: functional.cross_entropy(model(x), y, reduction="none"), clip_norm=1
    )
    optimizer = torch.optim.Adam(weights, fused=True)
    size = records_per_pass(math.prod(x.shape[1:]), Training().batch_size, len(x))

    def step():
        total.clear()
        for one_pass in secret_passes(len(x), size, noise):
            rows = padded(one_pass)
            total.add(x[rows], y[rows], torch.from_numpy(one_pass != EMPTY).float())
        total.release(noise, deviation=1.0, divisor=len(x))
        optimizer.step()
        optimizer.zero_grad()

    return step


def measure(name, mode, clock):
    build, shape, steps = WORK[name]
    x, y = torch.randn(shape), torch.randint(0, 2, shape[:1])
    step = fedward_stepper(build(), x, y) if mode == "fedward" else stepper(build(), x, y, mode)
    times = []
    for _ in range(steps + 1):
        start = clock()
        step()
        times.append(clock() - start)
    return {
        "records_per_second": round(len(x) / statistics.median(times[1:]), 1),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def in_own_process(name, mode, cpu_time):
    command = [sys.executable, __file__, name, "--only", mode] + ["--cpu-time"] * cpu_time
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return json.loads(done.stdout)
    if mode == "fedward":
        sys.exit(done.stderr)
    # Opacus does not support every mode on every model.
    print(f"{name} {mode}: {done.stderr.strip().splitlines()[-1:]}"[:160], file=sys.stderr)
    return None


def compare(name, with_opacus, cpu_time):
    line = {"model": name, **in_own_process(name, "fedward", cpu_time)}
    if with_opacus:
        modes = {mode: ran for mode in MODES if (ran := in_own_process(name, mode, cpu_time))}
        best = max(modes, key=lambda mode: modes[mode]["records_per_second"])
        line["opacus"] = {"mode": best, **modes[best]}
        line["speed_up"] = round(line["records_per_second"] / modes[best]["records_per_second"], 2)
        line["opacus_modes"] = modes
        line["without_privacy"] = in_own_process(name, "plain", cpu_time)
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(WORK))
    parser.add_argument("--alone", action="store_true", help="leave Opacus out")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with_opacus = not options.alone and importlib.util.find_spec("opacus") is not None
    for name in options.models:
        if options.only:
            line = measure(
                name, options.only, time.process_time if options.cpu_time else time.perf_counter
            )
        else:
            line = compare(name, with_opacus, options.cpu_time)
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
