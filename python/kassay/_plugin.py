"""The pytest plugin: options for every `kassay.check` of a run, and one report of them all."""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from kassay import _checking, _core


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("kassay", "for each kassay.check that does not say otherwise").addoption
    add("--kassay-seed", type=int, default=0, metavar="N", help="the seed of the cases")
    add("--kassay-fuzz", type=int, metavar="N", help="N random cases in place of the suite")
    add(
        "--kassay-emulate",
        action="append",
        default=[],
        metavar="GPU",
        help="run on the emulator as this GPU; may be repeated",
    )
    add("--kassay-report", metavar="FILE", help="write one JSON report of all checks")


def _renamed(value: Any, test: str) -> Any:
    """Many tests have a function of one name, which a merge would take for one candidate."""
    if isinstance(value, list):
        return [_renamed(one, test) for one in value]
    if isinstance(value, dict):
        return {
            key: f"{one} in {test}" if key == "candidate" else _renamed(one, test)
            for key, one in value.items()
        }
    return value


class _Reports:
    """Each travels with its test's own report, and so comes back from pytest-xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        file = config.getoption("--kassay-report")
        self.is_worker = hasattr(config, "workerinput")
        self.file = None if file is None else Path(config.invocation_params.dir, file)
        self.unsent: list[dict[str, Any]] = []
        self.reports: list[dict[str, Any]] = []
        self.lines: list[str] = []

    def hear(self, result: _checking.Result) -> None:
        self.unsent.append(result.report)

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        report.kassay, self.unsent = json.dumps(self.unsent), []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for index, one in enumerate(json.loads(getattr(report, "kassay", "[]"))):
            self.reports.append(_renamed(one, report.nodeid + (f" #{index + 1}" if index else "")))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker or not (self.reports or self.file):
            return
        if not self.reports:
            # An earlier run's report must not pass for this one's.
            gap = _core.not_judged("any kernel", "no test called kassay.check", "")
            self.reports = [json.loads(gap.json)]
        # A report has one device, and those checks that named a GPU to emulate may differ.
        if "gpu" in {one["environment"]["device"] for one in self.reports}:
            for one in self.reports:
                one["environment"]["device"] = "gpu"
        merged = _checking.merge_reports(list(map(json.dumps, self.reports)))
        scope = [line for line in merged.tables.splitlines() if line.startswith("scope: ")]
        self.lines = [*merged.tables.partition("\n\n")[0].splitlines(), *scope]
        self.lines += merged.summary.strip().splitlines()
        if self.file is None:
            return
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self.file.write_text(merged.json, encoding="utf-8")
            self.lines.append(f"The report is in {self.file}.")
        except OSError as error:
            self.lines.append(f"The report was not written: {error}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.lines:
            terminalreporter.section("kassay")
            terminalreporter.write("\n".join(self.lines) + "\n")


def pytest_configure(config: pytest.Config) -> None:
    seed, fuzz = config.getoption("--kassay-seed"), config.getoption("--kassay-fuzz")
    if seed < 0 or (fuzz is not None and fuzz < 1):
        raise pytest.UsageError("--kassay-seed must be at least 0, and --kassay-fuzz at least 1")
    reports = _Reports(config)
    config.pluginmanager.register(reports)
    earlier = _checking.SESSION
    _checking.SESSION = _checking.Session(
        seed, fuzz, config.getoption("--kassay-emulate"), reports.hear
    )
    config.add_cleanup(lambda: setattr(_checking, "SESSION", earlier))
