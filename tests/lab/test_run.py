"""The lab as users start it, with real daemons."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import fed_lab
from fed_client import load_model
from fed_common.errors import FedwardError
from fed_lab.sample.folder import write_sample
from support.learning import small_study
from support.waiting import wait_for

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Lab:
    """A `fed-lab` command. It and its descendants, and nothing else, have this TMPDIR."""

    def __init__(self, folder):
        self.folder, self.scratch, self.process = folder, folder / "scratch", None
        self.scratch.mkdir()

    def start(self, *arguments):
        with (self.folder / "said").open("wb") as said:
            self.process = subprocess.Popen(
                [sys.executable, "-c", "from fed_lab.cli import main; main()", *arguments],
                stdout=said,
                stderr=said,
                cwd=self.folder,
                env={**os.environ, "TMPDIR": str(self.scratch)},
                # A shell's background jobs ignore Ctrl-C, and so would their children.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        return self

    @property
    def said(self):
        return (self.folder / "said").read_text(encoding="utf-8")

    def hear(self, words):
        wait_for(lambda: words in self.said or self.process.poll() is not None, 120)
        assert words in self.said

    def processes(self):
        """Each one's id, by the name of the file that it writes its output to."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.scratch}\0".encode() in (entry / "environ").read_bytes():
                    found[(entry / "fd" / "2").readlink().name] = int(entry.name)
            except OSError:
                continue
        return found

    def leaves_nothing(self):
        return wait_for(lambda: not self.processes() and not any(self.scratch.glob("fed-lab*")), 20)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    if lab.process:
        lab.process.kill()
        lab.process.wait()


ENDLESS = ("run", "heart", "--sites", "3", "--set", "rounds=9999", "--set", "head_start=false")


def test_images_train_and_the_test_site_agrees_with_predict(tmp_path):
    study = small_study("images", "test_resnet", head_start=True, rounds=1, data={"size": 64})
    for name, seed, count in (("data", 1, 60), ("test", 2, 20)):
        write_sample(study.data, tmp_path / name, seed=seed, records=count)
    ours, theirs = (min((tmp_path / name / "class1").iterdir()) for name in ("data", "test"))
    shutil.copyfile(ours, theirs)
    done = fed_lab.run(
        study,
        tmp_path / "data",
        test=tmp_path / "test",
        sites=3,
        split="volume:2+quality",
        out=tmp_path / "run",
        quiet=True,
    )
    summary, predicted = done.summary, load_model(done.model).predict(tmp_path / "test")
    right = [r.startswith(p) for r, p in zip(predicted.records, predicted.predictions, strict=True)]
    assert summary["test"]["accuracy"] == pytest.approx(np.mean(right))
    assert summary["test"]["records"] == 20 and summary["synthetic"]
    assert sorted(summary["sites"]) == ["ktt", "swa", "uto"]
    assert rows_of(done.folder / "rounds.csv")[-1]["sites"] == "3"
    assert rows_of(done.folder / "duplicates.csv") == [
        {"in_data": f"class1/{ours.name}", "in_test": f"class1/{theirs.name}"}
    ]
    page = done.report.read_text(encoding="utf-8")
    assert page.count("data:image/png") >= 4 and "a copy of 1 of the 20" in page
    assert ours.name not in page


@needs_proc
def test_a_run_with_no_options_gets_a_new_folder_and_leaves_nothing_else(lab):
    (lab.folder / "runs" / "heart-1").mkdir(parents=True)
    assert lab.start("run", "heart").process.wait() == 0
    run = lab.folder / "runs" / "heart-2"
    summary = json.loads((run / "summary.json").read_bytes())
    assert summary["synthetic"] and summary["test"]["auroc"] > 0.8 and len(summary["sites"]) == 5
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "Synthetic data" in page and page.count("data:image/png") == 8
    assert not lab.processes() and lab.leaves_nothing()


@needs_proc
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_no_process_and_no_copy_of_the_records_outlives_the_lab(lab, ending):
    lab.start(*ENDLESS).hear("ETA")
    address = re.search(r"Dashboard: (http://127\.0\.0\.1:\d+/)", lab.said)[1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
        assert b"heart" in page.read()
    assert {"server.log", "site-uto.log", "site-ktt.log"} < set(lab.processes())
    lab.process.send_signal(signal.Signals[ending])
    assert lab.process.wait(30) == {"SIGINT": 130, "SIGKILL": -9}[ending]
    assert lab.leaves_nothing() and "Traceback" not in lab.said


@needs_proc
def test_a_site_that_dies_ends_the_run_with_its_name(lab):
    lab.start(*ENDLESS, "--out", "run").hear("ETA")
    os.kill(lab.processes()["site-swa.log"], signal.SIGKILL)
    assert lab.process.wait(30) == 1
    assert "The site swa was killed" in lab.said and "Traceback" not in lab.said
    assert (lab.folder / "run" / "logs" / "server.log").exists() and lab.leaves_nothing()


def test_a_study_that_no_site_can_train_ends_with_the_reason(tmp_path):
    study = small_study(model="mlp", rounds=3, training={"optimizer": "sgd", "learning_rate": 1e30})
    with pytest.raises(FedwardError, match="NaN"):
        fed_lab.run(study, sites=3, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run" / "summary.json").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sites": 2}, "needs 3 sites"),
        ({"split": "quality"}, "Only images"),
        ({"data": "nowhere"}, "nowhere"),
        ({"out": Path(__file__) / "run"}, "Cannot write"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_mistake_is_named_before_any_daemon_starts(options, cause, tmp_path):
    with pytest.raises(FedwardError, match=cause):
        fed_lab.run("heart", quiet=True, **{"out": tmp_path / "run", **options})
    assert not (tmp_path / "run").exists()


@needs_proc
def test_an_interrupted_comparison_resumes_and_repeats_nothing(lab):
    command = (
        "compare",
        "heart",
        "--sites",
        "3",
        "--seeds",
        "1",
        "--set",
        "rounds=1",
        "--out",
        "c",
    )
    command += ("--vary", "split=iid,volume:5")
    lab.start(*command).hear("Run 2/9")
    lab.process.kill()
    assert lab.leaves_nothing()
    kept = {path: path.stat().st_mtime_ns for path in (lab.folder / "c" / "runs").glob("*.json")}
    assert lab.start(*command).process.wait() == 0
    assert f"Resuming: {len(kept)} of 9" in lab.said and 2 <= len(kept) < 9
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    rows = rows_of(lab.folder / "c" / "results.csv")
    assert [row["arm"] for row in rows] == ["federated", "pooled", "alone", "alone", "alone"] * 2
    assert len({row["test_records"] for row in rows}) == 1
    assert sum(int(row["records"]) for row in rows[7:]) == int(rows[6]["records"])
    assert min(float(row["auroc"]) for row in rows) > 0.7
    page = (lab.folder / "c" / "report.html").read_text(encoding="utf-8")
    assert "were changed: rounds=1." in page and "volume:5 dealt the records to uto" in page
