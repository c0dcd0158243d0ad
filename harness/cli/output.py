"""All that a command prints. Results go to stdout, and the rest to stderr.

Secrets are masked here, and text from a host never drives the terminal.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import click

from harness.core.attempt import SCHEMA
from harness.core.document import to_json
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.text import inert, one_line
from harness.errors import HarnessError

logger = logging.getLogger(__name__)


def show(text: str, *, lead: str = "", colour: str | None = None) -> None:
    """Print a result. `lead` comes first, and in colour on a terminal."""
    # By the line: a secret that seems to have no end must not take the rest of a report with it.
    _write(sys.stdout, lead, colour, "\n".join(masked(text.split("\n"))))


def show_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(to_json(masked(value), indent=indent))


def show_document(**members: object) -> None:
    show_json({"schema": SCHEMA, **members})


def note(text: str) -> None:
    _write(sys.stderr, "", None, masked(text))


def warn(warnings: Iterable[Notice]) -> None:
    for warning in masked(list(warnings)):
        _write(sys.stderr, "warning", "yellow", f" ({warning.code}): {one_line(warning.message)}")


def error(fault: HarnessError, *, as_json: bool) -> None:
    message = inert(masked(fault.message)).replace("\n", "\\n")
    if as_json:
        click.echo(to_json({"error": {"code": fault.code, "message": message}}))
    else:
        _write(sys.stderr, "error", "red", f": {message}")


@contextmanager
def best_effort() -> Iterator[None]:
    """For output whose loss must not change the exit code."""
    try:
        yield
    except Exception as fault:
        logger.warning("the output is incomplete", exc_info=not isinstance(fault, OSError))
        with suppress(Exception):
            warn([Notice("output_failed", f"the output is incomplete ({fault}); the exit code holds")])
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream:
                stream.flush()
        except OSError:
            discard(stream)


def discard(stream: TextIO) -> None:
    """Python flushes again as it exits, and would exit 120 if that failed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write(stream: TextIO | None, lead: str, colour: str | None, text: str) -> None:
    if stream is None:  # It was closed before we started.
        return
    if lead and colour and not os.environ.get("NO_COLOR"):
        lead = click.style(lead, fg=colour, bold=True)
    encoding = stream.encoding or "utf-8"
    click.echo(lead + inert(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)
