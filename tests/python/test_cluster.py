"""`kassay fuzz --ray`, on a cluster that the command starts on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

EXAMPLES = Path(__file__).parents[2] / "examples/ptx"
CAMPAIGN = ["fuzz", "--bind", "scale.toml", "--device", "emulator", "--cases", "4000"]


def legs_of(campaign):
    """The commands that its workers are running."""
    for process in psutil.Process(campaign.pid).children(recursive=True):
        try:
            if "--resume" in process.cmdline() and "--resume" not in process.parent().cmdline():
                yield process
        except psutil.Error:
            continue


def test_a_killed_worker_loses_no_finding(command):
    # One thread too many, where the last block is not full.
    Path("scale.ptx").write_text((EXAMPLES / "scale.ptx").read_text().replace("setp.ge", "setp.gt"))
    Path("scale.toml").write_text((EXAMPLES / "scale.toml").read_text())
    on_ray = [*CAMPAIGN, "--ray", "local", "--jobs", "2", "--json", "ray.json"]
    words = [sys.executable, "-m", "kassay", *on_ray]
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as campaign:
        killed = False
        while not killed and campaign.poll() is None:
            # Once a finding has come home, so that the campaign is midway.
            for leg in legs_of(campaign) if Path("kassay-findings").exists() else []:
                os.kill(leg.ppid(), signal.SIGKILL)
                killed = True
                break
            time.sleep(0.02)
        errors = campaign.communicate()[1]
    assert (killed, campaign.returncode, "lost a worker" in errors) == (True, 1, True), errors

    report = json.loads(Path("ray.json").read_text())
    failures = [one["failure"] for one in report["results"] if "failure" in one]
    assert failures
    assert all(Path(failure["case_file"]).exists() for failure in failures)
    assert command(*CAMPAIGN, "--json", "one.json").returncode == 1
    alone = json.loads(Path("one.json").read_text())
    assert report["coverage"] == alone["coverage"]
    assert report["results"] == alone["results"]


def test_bad_usage_comes_back_from_the_workers(command):
    done = command("fuzz", "sofmax", "--ray", "local", "--jobs", "1")
    assert (done.returncode, "did you mean 'softmax'" in done.stderr) == (2, True), done.stderr
    assert command("fuzz", "--ray", "local", "--shard", "1/2").returncode == 2
