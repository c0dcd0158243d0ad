"""The `harness` command, and the one place where errors become exit codes."""

import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from harness.cli import logs, output
from harness.cli.lazy import LazyGroup
from harness.errors import HarnessError

logger = logging.getLogger(__name__)

COMMANDS = {
    "Check and harden": ("evaluate", "explain", "fix", "run", "questions", "report", "gate"),
    "Roll out to live hosts": ("plan", "apply"),
    "Set up": ("init", "doctor", "lab", "mark"),
    "After a run": ("scan", "import", "history", "waive", "withdraw", "undo", "export", "prune"),
    "Write a worker or an architect": ("payload", "schema"),
    "Tune a model": ("advise", "label", "replay"),
}
# A command that is not listed here is in the module of its own name.
MODULES = {
    "explain": "results",
    "fix": "results",
    "plan": "rollout",
    "apply": "rollout",
    "init": "targets",
    "doctor": "targets",
    "lab": "targets",
    "mark": "targets",
    "undo": "attempts",
    "withdraw": "attempts",
    "label": "attempts",
    "payload": "attempts",
}

CRASHED = 1  # Python's own code for it. `harness evaluate || revert` then reverts, which is safe.
INPUT_ERROR = 2
INTERRUPTED = 130
BROKEN_PIPE = 141

_EPILOG = """\
Every command takes --config, --db and -v after its name. `harness COMMAND --help` has its other flags.

Bad input exits 2, Ctrl-C 130 and a closed output pipe 141. A bug exits 1, and writes its traceback to
$XDG_STATE_HOME/remediation-harness/crash.log, which is under ~/.local/state by default.

\b
To complete commands, rules and targets, add your shell's line to its start-up file:
  eval "$(_HARNESS_COMPLETE=bash_source harness)"   # bash 4.4 or later
  eval "$(_HARNESS_COMPLETE=zsh_source harness)"    # zsh, after compinit
  _HARNESS_COMPLETE=fish_source harness | source    # fish
"""


@click.group(
    cls=LazyGroup,
    package="harness.cli",
    sections=COMMANDS,
    modules=MODULES,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="remediation-harness")
@logs.verbose_option
def cli() -> None:
    """Keep or revert OpenSCAP fixes by health, then rule, then journal."""


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code. An unexpected exception is not caught."""
    as_json = "--json" in arguments
    try:
        return int(cli.main(arguments, prog_name="harness", standalone_mode=False) or 0)
    except HarnessError as error:
        output.error(error, as_json=as_json)
    except click.ClickException as error:
        if as_json:
            output.error(HarnessError("usage", error.format_message()), as_json=True)
        else:
            usage = io.StringIO()  # It may quote an argument, so it must be masked before it is printed.
            error.show(usage)
            output.note(usage.getvalue().rstrip("\n"))
    except click.Abort:
        return INTERRUPTED
    return INPUT_ERROR


def main() -> NoReturn:
    # Importing SQLAlchemy creates many objects and no garbage. Collecting among them, then and again at
    # exit, would take a fifth of the time of `evaluate`.
    gc.set_threshold(200_000)
    if os.environ.get("_HARNESS_COMPLETE", "").endswith("_complete"):
        from harness.cli import completion

        completion.install(cli)

    arguments = sys.argv[1:]
    with logs.logging_for(arguments) as crash_log:
        try:
            code = run(arguments)
            if sys.stdout:
                sys.stdout.flush()
        except BrokenPipeError:
            output.discard(sys.stdout)
            code = BROKEN_PIPE
        except Exception as bug:
            logger.critical("crashed", exc_info=True)
            _report_crash(bug, crash_log.path)
            code = CRASHED
    gc.freeze()
    sys.exit(code)


def _report_crash(bug: Exception, crash_log: Path | None) -> None:
    if crash_log is None:
        output.note(traceback.format_exc().rstrip())
        return
    what = f"{type(bug).__name__}: {bug}"
    # On stderr even with --json: a program must not mistake a bug for bad input.
    output.error(HarnessError("crashed", f"a bug in the harness ({what}); see {crash_log}"), as_json=False)
