"""Everything that a command prints. Results go to stdout, and the rest to stderr.

Secrets are masked here, and control characters are escaped, so that a host cannot control the terminal.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import click

from harness.core.attempt import SCHEMA
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.text import escape_controls, one_line, to_json
from harness.errors import HarnessError

logger = logging.getLogger(__name__)


def show(text: str, *, lead: str = "", colour: str | None = None) -> None:
    """Print a result. `lead` comes first, and in colour on a terminal."""
    # Mask line by line, so that an unterminated secret does not hide the rest of a report.
    _write(sys.stdout, lead, colour, "\n".join(masked(text.split("\n"))))


def show_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(to_json(masked(value), indent=indent))


def show_document(**keys: object) -> None:
    """Print a command's `--json` result. Describe its keys in the table of `harness.cli.schema`."""
    show_json({"schema": SCHEMA, **keys})


def note(text: str) -> None:
    """Print a remark to stderr."""
    _write(sys.stderr, "", None, masked(text))


def warn(warnings: Iterable[Notice]) -> None:
    for warning in masked(list(warnings)):
        _write(sys.stderr, "warning", "yellow", f" ({warning.code}): {one_line(warning.message)}")


def error(problem: HarnessError, *, as_json: bool) -> None:
    message = escape_controls(masked(problem.message)).replace("\n", "\\n")
    if as_json:
        click.echo(to_json({"error": {"code": problem.code, "message": message}}))
    else:
        _write(sys.stderr, "error", "red", f": {message}")


@contextmanager
def best_effort() -> Iterator[None]:
    """Turn an error while printing into a warning, so that it does not change the exit code."""
    try:
        yield
    except Exception as problem:
        logger.warning("the output is incomplete", exc_info=not isinstance(problem, OSError))
        with suppress(Exception):
            warn(
                [
                    Notice(
                        "output_failed", f"the output is incomplete ({problem}); the exit code is still valid"
                    )
                ]
            )
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream:
                stream.flush()
        except OSError:
            discard(stream)


def discard(stream: TextIO) -> None:
    """Redirect a broken stream to /dev/null. Python flushes it at exit, and exits 120 if that fails."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write(stream: TextIO | None, lead: str, colour: str | None, text: str) -> None:
    if stream is None:  # It was closed before we started.
        return
    if lead and colour and not os.environ.get("NO_COLOR"):
        lead = click.style(lead, fg=colour, bold=True)
    encoding = stream.encoding or "utf-8"
    click.echo(
        lead + escape_controls(text).encode(encoding, "backslashreplace").decode(encoding), file=stream
    )
