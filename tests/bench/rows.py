"""The rows of the speed table. Each function measures both of its sides, one after the other."""

import json
import statistics
from typing import NamedTuple

from timing import installed, timed
from workshop import brain_scans, copy_by_class

ACCURACY, SPLIT, CAP_SECONDS = 0.99, "dirichlet:0.5", 300
RESNET = "resnet18", 5, 10
RESNET_20 = "resnet18", 20, 5


class Line(NamedTuple):
    work: str
    ours: str
    against: str = ""
    measured: str = ""
    target: str = ""
    holds: bool | None = None


def seconds(value):
    return f"{value:.3g} s" if value < 100 else f"{value:.0f} s"


def faster(work, ours, peer, theirs, target):
    """`theirs` is None for a peer that ran out of memory."""
    wanted = f"{target:g}×" if target else ""
    if theirs is None:
        return Line(work, seconds(ours), f"{peer}: out of memory", "", wanted)
    ratio = theirs / ours
    holds = ratio >= target if target else None
    return Line(work, seconds(ours), f"{peer}: {seconds(theirs)}", f"{ratio:.2f}×", wanted, holds)


def under(work, value, limit):
    return Line(work, seconds(value), target=f"under {limit:g} s", holds=value < limit)


def _per_round(found):
    return found.get("seconds_per_round")


def _against_flower(shop, work, federation, rounds, target):
    """A model too large for Flower on this machine is also timed a quarter at a time."""
    ours, same = _per_round(shop.our_rounds(*federation)), ("flower", *federation[:2], rounds)
    theirs = _per_round(shop.their_rounds(*same))
    yield faster(work, ours, "Flower, security off", theirs, target)
    if theirs is None and (quarter := _per_round(shop.their_rounds(*same, "--shrink", 4))):
        peer = "an estimate for Flower, four rounds on a quarter of each tensor"
        yield faster("The same", ours, peer, 4 * quarter, None)


def round_(shop):
    ours, work = _per_round(shop.our_rounds(*RESNET)), "A round of ResNet-18, 5 sites"
    theirs = {
        name: shop.their_rounds(name.lower(), "resnet18", 5, 5)["seconds_per_round"]
        for name in ("Flower", "NVFlare")
    }
    first, second = sorted(theirs, key=theirs.get)
    yield faster(work, ours, f"{first}, security off", theirs[first], 3.5)
    yield faster("The same", ours, f"{second}, security off", theirs[second], None)


def secagg(shop):
    theirs = _per_round(shop.their_rounds("flower", "resnet18", 5, 2, "--secure"))
    ours = _per_round(shop.our_rounds(*RESNET))
    yield faster("A round of ResNet-18, 5 sites", ours, "Flower with SecAgg+", theirs, 80)


def sites_20(shop):
    yield from _against_flower(shop, "A round of ResNet-18, 20 sites", RESNET_20, 3, 2)


def vgg16(shop):
    yield from _against_flower(shop, "A round of VGG16, 5 sites", ("vgg16", 5, 4), 2, 2)


def gru(shop):
    yield from _against_flower(shop, "A round of a small GRU, 5 sites", ("gru", 5, 40), 40, 2)


def sites_100(shop):
    yield from _against_flower(shop, "A round of a small GRU, 100 sites", ("gru", 100, 4), 5, None)


def memory(shop):
    few, many = (shop.our_rounds(*each)["server_peak_mib"] for each in (RESNET, RESNET_20))
    work, growth = "The server's peak memory, ResNet-18", many / few - 1
    yield Line(f"{work}, 5 sites", f"{few} MiB", target="under 500 MiB", holds=few < 500)
    yield Line(
        f"{work}, 20 sites",
        f"{many} MiB",
        f"itself at 5 sites: {few} MiB",
        f"{growth:+.0%}",
        "within 25%",
        growth <= 0.25,
    )


def bytes_(shop):
    sent = shop.our_rounds(*RESNET)["bytes_per_parameter_and_site"]
    work = "Bytes per parameter and site in a FedAvg round"
    yield Line(work, f"{sent:.3f}", "float32 each way, as in Flower: 8", "", "8.1", sent <= 8.1)


def accuracy(shop):
    folder = shop.folder("brain")
    train = copy_by_class(brain_scans("train")[: shop.size(None, 60)], folder / "train")
    test = copy_by_class(brain_scans("test")[: shop.size(None, 10)], folder / "test")
    # This also fetches ImageNet's weights, so that neither side is timed for the download.
    work = shop.ours("inputs.py", "shares", folder, SPLIT).last_line
    options = "--data", train, "--test", test, "--split", SPLIT, "--out", folder / "run"
    ours = timed(installed("fed-lab"), "run", "brain-tumor", *options).seconds
    right = json.loads((folder / "run/summary.json").read_text())["test"]["accuracy"]
    work |= {"accuracy": ACCURACY, "rounds": 25, "cap": shop.size(CAP_SECONDS, 1)}
    theirs = shop.theirs("flower", "flower_brain.py", shop.written("brain.json", work)).last_line
    best = max(each["accuracy"] for each in theirs["rounds"])
    ratio, over = theirs["seconds"] / ours, "" if theirs["reached"] else "over "
    peer = f"{over}{seconds(theirs['seconds'])} ({best:.3f} by round {len(theirs['rounds'])})"
    holds = right >= ACCURACY and ratio >= 5
    yield Line(
        f"From the command to a test accuracy of {ACCURACY}, brain MRI",
        f"{seconds(ours)} ({right:.3f})",
        f"the published recipe in Flower: {peer}",
        f"{over}{ratio:.2f}×" if right >= ACCURACY else "accuracy not reached",
        "5×",
        None if over and right >= ACCURACY and not holds else holds,
    )


def training(shop):
    folder, scans = shop.folder("training"), brain_scans("train")[: shop.size(376, 40)]
    cut = round(0.85 * len(scans))
    copy_by_class(scans[:cut], folder / "training")
    copy_by_class(scans[cut:], folder / "validation")
    rounds = shop.size(2, 1)
    ours = shop.ours("local_training.py", folder, rounds).last_line
    theirs = shop.plain_loop("train", folder, rounds).last_line
    work, target = "Local training and validation of ResNet-18", 2 if ours["bfloat16"] else 1.2
    yield faster(work, ours["seconds"], "plain PyTorch", theirs["seconds"], target)


def predict(shop):
    folder = shop.folder("predict")
    chosen = brain_scans("train")[: shop.size(1000, 20)]
    scans = copy_by_class(chosen, folder / "scans")
    shop.ours("inputs.py", "models", folder)
    model, out = folder / "model.safetensors", folder / "ours.csv"
    ours = timed(installed("fed-client"), "predict", model, scans, "--out", out)
    theirs = shop.plain_loop("predict", folder / "model.pt", scans, folder / "theirs.csv")
    work = f"`predict` on {len(chosen):,} images, the whole command"
    yield faster(work, ours.seconds, "plain PyTorch", theirs.seconds, 1.2)


def commands(shop):
    def slowest(*each):
        return max(statistics.median(timed(*words).seconds for _ in range(5)) for words in each)

    server, client, lab = map(installed, ("fed-server", "fed-client", "fed-lab"))
    folder = shop.folder("states")
    shop.ours("inputs.py", "states", folder, 20)
    helps = slowest(*((command, "--help") for command in (server, client, lab)))
    yield under("`--help`, the slowest of the three commands", helps, 0.3)
    status = slowest(
        (server, "status", "--state", folder / "server"),
        (client, "status", "--state", folder / "uto"),
    )
    yield under("`status`, the slower of server and site", status, 0.3)


def heart(shop):
    whole = timed(installed("fed-lab"), "run", "heart", cwd=shop.folder("heart"))
    yield under("`fed-lab run heart`, the whole command", whole.seconds, 15)


def link(shop):
    for name, model, rounds in (("ResNet-18", "resnet18", 3), ("a small GRU", "gru", 6)):
        sizes = "--model", shop.size(model, "gru"), "--rounds", shop.size(rounds, 3)
        found = shop.ours("slow_link.py", *sizes).last_line
        yield Line(
            f"A round of {name}, 5 sites, each at 50 Mbit/s with 50 ms of delay",
            seconds(found["seconds_per_round"]),
            f"the model down and up, by arithmetic: {seconds(found['link_seconds'])}",
        )


ROWS = {
    "round": round_,
    "secagg": secagg,
    "sites-20": sites_20,
    "vgg16": vgg16,
    "gru": gru,
    "sites-100": sites_100,
    "memory": memory,
    "bytes": bytes_,
    "accuracy": accuracy,
    "training": training,
    "predict": predict,
    "commands": commands,
    "heart": heart,
    "link": link,
}
