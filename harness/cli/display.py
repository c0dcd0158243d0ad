"""A run's progress: a live display on a terminal, plain lines elsewhere, or JSON events."""

import contextlib
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime

import msgspec

from harness.cli import output
from harness.core import events
from harness.core.attempt import SCHEMA
from harness.core.events import Logged
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.text import escape_controls, one_line
from harness.loop.log import Listener
from harness.reports import progress

logger = logging.getLogger(__name__)

_COLOURS = {
    "ACCEPT": "green",
    "REVERT": "red",
    "WITHDRAWN": "red",
    "warning": "yellow",
    "escalated": "yellow",
}


@contextlib.contextmanager
def listening(*, as_json: bool, several: bool, print_verdicts: bool = True) -> Iterator[Listener]:
    """Yield a listener that any thread may call. Each run's closing summary goes to stdout."""
    summaries = []
    try:
        with contextlib.ExitStack() as stack:
            live = None
            if sys.stderr.isatty() and not as_json:
                live = stack.enter_context(_LiveDisplay())

            def show(logged: Logged) -> None:
                if as_json:
                    output.show_json(_as_json_event(logged), indent=None)
                elif isinstance(logged.event, events.Finished):
                    summaries.append(f"{logged.target}: {progress.summary(logged.event)}")
                elif isinstance(logged.event, events.Judged) and not print_verdicts:
                    pass  # It is still counted.
                elif not (live and isinstance(logged.event, events.Scanning)):
                    _print_line(logged, live, name_target=several)
                if live:
                    live.update(logged)

            # A thread of its own, since a full pipe or a stopped terminal must not hold up a revert.
            printer = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            yield lambda logged: printer.submit(show, logged).add_done_callback(_log_if_failed)
    finally:
        for summary in summaries:  # Only now: the live display would draw over them.
            output.show(summary)


def _log_if_failed(shown: Future[None]) -> None:
    if error := shown.exception():
        logger.warning("an event was not shown", exc_info=error)


def _as_json_event(logged: Logged) -> dict[str, object]:
    stamp = {"schema": SCHEMA, "time": logged.time, "target": logged.target, "run": logged.run}
    return {**stamp, **msgspec.to_builtins(logged.event)}


def _print_line(logged: Logged, live: "_LiveDisplay | None", *, name_target: bool) -> None:
    text = progress.line(masked(logged.event))
    if not text:
        return
    prefix = f"{datetime.fromisoformat(logged.time).astimezone():%H:%M:%S} "
    if name_target:
        prefix += f"{logged.target} "
    if live:
        live.print(prefix, text)
    else:
        output.note(prefix + text)


class _LiveDisplay(contextlib.AbstractContextManager["_LiveDisplay"]):
    """A progress bar for each target, below the printed lines."""

    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console
        from rich.table import Column

        self._bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(16),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn(
                "{task.fields[status]}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self._tasks: dict[str, bars.TaskID] = {}
        self._rules: dict[str, str] = {}
        self._verdicts = Counter[tuple[str, str]]()

    def __enter__(self) -> "_LiveDisplay":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._bars.stop()

    def print(self, prefix: str, text: str) -> None:
        from rich.text import Text

        word, space, rest = escape_controls(text).partition(" ")
        styled = Text.assemble((escape_controls(prefix), "dim"), (word, _COLOURS.get(word, "")), space, rest)
        self._bars.console.print(styled)

    def update(self, logged: Logged) -> None:
        target = logged.target
        if target not in self._tasks:
            self._tasks[target] = self._bars.add_task(one_line(target), total=None, status="")
        task = self._tasks[target]
        match logged.event:
            case events.RuleBegun(rule, position, total):
                self._rules[target] = short_name(rule)
                self._bars.update(task, completed=position - 1, total=total)
            case events.RuleEnded() if self._rules.pop(target, None):
                self._bars.advance(task, 0.999)  # A full bar would stop the clock before the closing check.
            case events.Judged(verdict=verdict):
                self._verdicts[target, verdict] += 1
            case events.Working(phase, detail):
                self._bars.update(task, status=self._status(target, f"{phase} {masked(detail)}"))
            case events.Scanning() as scanning:
                self._bars.update(
                    task, status=self._status(target, f"scan: {progress.scan_progress(scanning)}")
                )
            case events.Finished() | events.Stopped():
                self._bars.update(task, visible=False)

    def _status(self, target: str, step: str) -> str:
        parts = [f"{self._verdicts[target, 'ACCEPT']} kept, {self._verdicts[target, 'REVERT']} reverted"]
        if target in self._rules:
            parts.append(self._rules[target])
        return one_line(" · ".join([*parts, step]))
