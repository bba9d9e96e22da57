"""Time and peak memory of `fed-client check` on made-up JPEG slices, duplicate search included.

    python tests/bench/check_images.py [--images 5000 50000]

One image in fifty is a mirrored, resized and re-encoded copy of another. Each size is checked in a
process of its own, with an empty cache. 50,000 images need about 3 GB in the temporary folder.
The last line is JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.scans import head, save_picture

COPY_EVERY = 50
CHECK = "import typer; from fed_client.commands.check import check; typer.run(check)"


def draw(folder, numbers):
    for number in numbers:
        label = ("glioma", "notumor")[number // COPY_EVERY % 2]
        if number % COPY_EVERY == COPY_EVERY - 1:
            image = ImageOps.mirror(Image.fromarray(head(number - 1, 256))).resize((200, 200))
        else:
            image = Image.fromarray(head(number, 256))
        save_picture(folder / label / f"{number}.jpg", image)


def measure(folder, images):
    command = [sys.executable, "-c", CHECK, "brain-tumor", "--data", "mri", "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or report["parts"]["all"]["records"] != images:
        sys.exit(f"check failed: {report}")
    return {
        "images": images,
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mib": usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        "copies_planted": images // COPY_EVERY,
        "copies_found": report["duplicates"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, nargs="+", default=[5_000, 50_000])
    results, drawn = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        for images in sorted(parser.parse_args().images):
            draw(Path(scratch) / "mri", range(drawn, images))
            drawn = images
            results.append(measure(scratch, images))
            print(", ".join(f"{key} {value}" for key, value in results[-1].items()), flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
