"""The `harness` command, and the one place where errors become exit codes."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from harness.cli import output
from harness.cli.lazy import LazyGroup
from harness.errors import HarnessError

COMMANDS = (
    *("evaluate", "explain", "history", "payload"),
    *("init", "doctor", "run", "lab"),
    *("report", "export", "waive"),
    *("advise", "label", "replay", "schema"),
)

INPUT_ERROR = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


@click.group(
    cls=LazyGroup,
    package="harness.cli",
    modules=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="remediation-harness")
def cli() -> None:
    """Keep or revert OpenSCAP fixes by health, then rule, then journal."""


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    try:
        return int(cli.main(arguments, prog_name="harness", standalone_mode=False) or 0)
    except HarnessError as error:
        output.error(error, as_json="--json" in arguments)
    except click.ClickException as error:
        if "--json" in arguments:
            output.error(HarnessError("usage", error.format_message()), as_json=True)
        else:
            error.show()
    except click.Abort:
        return INTERRUPTED
    return INPUT_ERROR


def main() -> NoReturn:
    # Loading SQLAlchemy makes many objects and no garbage. Searching them for some, as they are made and
    # again at exit, would take a fifth of an `evaluate`.
    gc.set_threshold(200_000)
    if os.environ.get("_HARNESS_COMPLETE", "").endswith("_complete"):
        from harness.cli import completion

        completion.add_names(cli)
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
        code = BROKEN_PIPE
    gc.freeze()
    sys.exit(code)
