"""`kassay fuzz --ray ADDRESS`: a campaign with one shard for each GPU, or else each core.

A shard runs in legs. Each is a task that takes the shard's report so far, and brings back the next
one with its failing cases. So a worker that dies costs one leg, which is run again.
"""

import argparse
import importlib
import json
import re
import shlex
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kassay._command import command

BAD_INPUT, INCOMPLETE = 2, 3
# Legs start short, so that findings come home early, and double up to this.
LONGEST_LEG = 60.0
MOST_LOSSES_IN_A_ROW = 5


@dataclass
class Leg:
    complaint: str
    report: bytes
    cases: dict[str, bytes]


def _run_leg(folder: Path, arguments: list[str], report: bytes) -> Leg | None:
    """On a worker. None if the command was killed."""
    with tempfile.TemporaryDirectory() as scratch:
        state, saved = Path(scratch, "report.json"), Path(scratch, "cases")
        if report:
            state.write_bytes(report)
        done = command("fuzz", *arguments, "--resume", state, "--save", saved, folder=folder)
        if done.returncode < 0:
            return None
        if done.returncode == BAD_INPUT or not state.exists():
            return Leg(done.stderr.strip().removeprefix("kassay: "), b"", {})
        cases = {str(file): file.read_bytes() for file in saved.glob("*.safetensors")}
        return Leg("", state.read_bytes(), cases)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) *([smh]?)", text)
    if match is None or float(match[1]) == 0:
        raise ValueError(text)
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600}[match[2]]


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("kassay fuzz --ray", allow_abbrev=False)
    parser.add_argument("--time", type=_seconds)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--jobs", "-j", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--save", type=Path, default=Path("kassay-findings"))
    parser.add_argument("--json")
    parser.add_argument("--shard")
    parser.add_argument("--resume")
    options, others = parser.parse_known_args(arguments)
    if options.shard or options.resume:
        parser.error("it makes and resumes the shards itself: leave out --shard and --resume")
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.time is None and options.cases is None:
        options.time = 60.0
    if options.cases is not None:
        others.append(f"--cases={options.cases}")
    return options, others


class Campaign:
    def __init__(self, ray: Any, options: argparse.Namespace, others: list[str]) -> None:
        self.ray, self.options = ray, options
        resources = ray.cluster_resources()
        on_gpu = options.device == "gpu" or (options.device == "auto" and "GPU" in resources)
        if on_gpu and "GPU" not in resources:
            raise ValueError("the cluster has no GPU; --device emulator needs none")
        self.count = options.jobs or int(resources.get("GPU" if on_gpu else "CPU", 1))
        self.task = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_retries=0)(_run_leg)
        self.arguments = others + (["--device=gpu"] if on_gpu else ["--device=emulator", "-j1"])
        self.reports = [b""] * self.count
        self.losses = [0] * self.count
        self.running: dict[Any, int] = {}
        self.start = time.monotonic()
        self.interrupted = False

    def begin(self, shard: int) -> None:
        spent = time.monotonic() - self.start
        left = float("inf") if self.options.time is None else self.options.time - spent
        if self.interrupted or (left <= 0 and self.reports[shard]):
            return
        seconds = max(min(spent, left, LONGEST_LEG), 1.0)
        own = [*self.arguments, f"--shard={shard}/{self.count}", f"--time={seconds:.3f}"]
        self.running[self.task.remote(Path.cwd(), own, self.reports[shard])] = shard

    def keep(self, shard: int, leg: Leg) -> bool:
        """Saves a leg's cases here, and says whether it got any farther."""
        text = leg.report.decode()
        for remote, contents in leg.cases.items():
            local = self.options.save / Path(remote).name
            local.parent.mkdir(parents=True, exist_ok=True)
            local.with_suffix(".part").write_bytes(contents)
            local.with_suffix(".part").replace(local)
            text = _relocated(text, remote, local)
        before, self.reports[shard] = self.reports[shard], text.encode()
        ends = _ends(self.reports[shard])
        is_whole = self.options.cases is not None and min(ends) >= self.options.cases
        return not is_whole and (not before or ends != _ends(before))

    def run(self) -> None:
        for shard in range(self.count):
            self.begin(shard)
        while self.running:
            done, _ = self.ray.wait(list(self.running), timeout=0.5)
            for future in done:
                self.settle(self.running.pop(future), future)

    def settle(self, shard: int, future: Any) -> None:
        try:
            leg = self.ray.get(future)
        except self.ray.exceptions.RayTaskError as error:
            raise ValueError(f"a worker cannot run the campaign: {error.cause}") from None
        except self.ray.exceptions.RayError:
            leg = None
        self.losses[shard] = self.losses[shard] + 1 if leg is None else 0
        if leg is None:
            print(f"kassay: shard {shard} lost a worker", file=sys.stderr)
        elif leg.complaint:
            raise ValueError(leg.complaint)
        if self.losses[shard] < MOST_LOSSES_IN_A_ROW and (leg is None or self.keep(shard, leg)):
            self.begin(shard)

    def finish(self) -> int:
        """Prints and writes the report of all shards."""
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{shard}.json") for shard in range(self.count)]
            for file, report in zip(files, self.reports, strict=True):
                file.write_bytes(report)
            output = self.options.json or Path(scratch, "all.json")
            merged = command("merge", *(f for f in files if f.stat().st_size), "-o", output)
        sys.stdout.write(merged.stdout)
        sys.stderr.write(merged.stderr)
        if merged.returncode == 0 and max(self.losses) >= MOST_LOSSES_IN_A_ROW:
            print("kassay: a shard was given up, since its workers kept dying", file=sys.stderr)
            return INCOMPLETE
        return merged.returncode


def _relocated(report: str, remote: str, local: Path) -> str:
    """The report with a case file's new place, also in its replay command."""
    document = json.loads(report)
    for result in document["results"]:
        for failure in [result.get("failure", {}), *result.get("other_failures", [])]:
            if failure.get("case_file") == remote:
                failure["case_file"] = str(local)
                failure["replay"] = failure["replay"].replace(
                    shlex.quote(remote), shlex.quote(str(local))
                )
    return json.dumps(document)


def _ends(report: bytes) -> list[int]:
    """For each candidate, the number of its next case."""
    entries = json.loads(report)["coverage"]
    return [max((span["end"] for span in one.get("fuzzed", [])), default=0) for one in entries]


def fuzz(address: str, arguments: list[str]) -> int:
    options, others = _parse(arguments)
    try:
        ray = importlib.import_module("ray")
    except ModuleNotFoundError:
        print("kassay: --ray needs the extra: pip install 'kassay[ray]'", file=sys.stderr)
        return BAD_INPUT
    campaign = None
    try:
        ray.init(address, logging_level="error", log_to_driver=False)
        campaign = Campaign(ray, options, others)

        def interrupt(number: int, _: Any) -> None:
            campaign.interrupted = True
            signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        campaign.run()
    except (ValueError, OSError) as error:
        print(f"kassay: {error}", file=sys.stderr)
        if campaign is not None and any(campaign.reports):
            campaign.finish()
        return BAD_INPUT
    return campaign.finish()
