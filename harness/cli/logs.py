"""The log: shown with `-v`, and written to the crash log when there is a bug."""

import logging
import os
import platform
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from harness.cli import output
from harness.core.masking import masked
from harness.core.secrets import MASK
from harness.core.text import escape_controls
from harness.folders import state_folder

_ROOT = logging.getLogger("harness")
_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
_RECORDS_KEPT = 500
_SILENT = logging.CRITICAL + 1
_PRIVATE_OPTIONS = ("--db", "--health-cmd")
"""Their values may hold a password or a token, in more forms than masking knows."""


class CrashLog(logging.Handler):
    """A handler that keeps the latest records, and writes them to a file when one has a traceback.

    That also catches a bug that the command survives, which nobody would see without `-v`.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__()
        self._arguments = _mask_private_options(arguments)
        # As text, since a record's traceback would keep a whole scan in memory.
        self._lines: deque[str] = deque(maxlen=_RECORDS_KEPT)
        self.path: Path | None = None
        """The file with the last traceback, if there was one and it could be written."""

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(_FORMATTER.format(record))
        if record.exc_info:
            self.path = None
            # RuntimeError: the user has no home folder. ImportError: the harness is not installed.
            with suppress(OSError, RuntimeError, ImportError):
                self.path = self._write()

    def _write(self) -> Path:
        from importlib.metadata import version

        heading = [
            f"remediation-harness {version('remediation-harness')}",
            f"Python {platform.python_version()} on {platform.platform()}",
            shlex.join(["harness", *masked(self._arguments)]),
        ]
        text = masked("\n".join([*heading, "", *self._lines, ""]))
        path = state_folder() / "crash.log"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only the owner may read it, like the history: masking recognizes only some secrets.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(escape_controls(text))
        return path


def _mask_private_options(arguments: Sequence[str]) -> list[str]:
    shown = []
    previous = None
    for argument in arguments:
        option, equals, _ = argument.partition("=")
        if previous in _PRIVATE_OPTIONS:
            shown.append(MASK)
        elif equals and option in _PRIVATE_OPTIONS:
            shown.append(f"{option}={MASK}")
        else:
            shown.append(argument)
        previous = argument
    return shown


class _StderrHandler(logging.Handler):
    """Log to the current `sys.stderr`. A StreamHandler would keep the one that a live display replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        # A closed pipe or terminal must not get in the way of a revert.
        with suppress(OSError):
            output.note(_FORMATTER.format(record))


_STDERR = _StderrHandler(_SILENT)


@contextmanager
def logging_for(arguments: Sequence[str]) -> Iterator[CrashLog]:
    """Set up the log for one command line. Nothing is shown unless it has `-v`."""
    crash_log = CrashLog(arguments)
    _ROOT.setLevel(logging.DEBUG)
    _ROOT.addHandler(crash_log)
    _ROOT.addHandler(_STDERR)
    try:
        yield crash_log
    finally:
        _ROOT.removeHandler(crash_log)
        _ROOT.removeHandler(_STDERR)
        _ROOT.setLevel(logging.NOTSET)
        _STDERR.setLevel(_SILENT)


def _set_verbosity(_context: click.Context, _parameter: click.Parameter, count: int) -> None:
    if count > 1:
        _STDERR.setLevel(logging.DEBUG)
    elif count == 1:
        # The flag may be given both before and after the command's name.
        _STDERR.setLevel(min(_STDERR.level, logging.INFO))


verbose_option = click.option(
    "-v",
    "--verbose",
    count=True,
    expose_value=False,
    callback=_set_verbosity,
    help="Log each step to stderr. -vv also logs each process started.",
)
