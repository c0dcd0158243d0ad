"""The workers that have their scripts ready: an earlier fix, the content's own, and the user's folder."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from harness.core.attempt import Authorship
from harness.core.brief import Proposal, Situation
from harness.core.names import key_of, keys_of
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.readers.script import read_script
from harness.store.database import Database


class Worker(Protocol):
    adapts: bool
    """Whether it writes a fix for the situation, and so can follow a plan. Asking it has a cost."""

    def propose(self, situation: Situation) -> Proposal | None:
        """Its next script, or None if it has no more. A HarnessError pauses the rule at no cost to it."""


class Reuse:
    """Fixes accepted earlier for this rule and content, on any target, the latest first."""

    adapts = False

    def __init__(self, database: Database) -> None:
        self._database = database

    def propose(self, situation: Situation) -> Proposal | None:
        with self._database.read() as history:
            accepts = history.reusable(history.rules.lookup(situation.rule), situation.scan.content)
        sources = {accept.fix.script: f"attempt {accept.number} on {accept.target}" for accept in accepts}
        ready = [(source, script) for script, source in sources.items() if script]
        return _first_new("reuse", reversed(ready), situation)


class Vendor:
    """The content's own script, with its variables filled in."""

    adapts = False

    def propose(self, situation: Situation) -> Proposal | None:
        return _first_new(
            "vendor", [("the content", situation.vendor_fix)] if situation.vendor_fix else [], situation
        )


class Scripts:
    """The user's fixes: `RULE.sh`, `RULE.anything.sh` and every file in `RULE/`, in order of their names."""

    adapts = False

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise HarnessError(
                "config_invalid", f"the folder of the scripts worker, {folder}, does not exist"
            )
        self._folder = folder

    def propose(self, situation: Situation) -> Proposal | None:
        try:
            files = sorted(self._files(keys_of(situation.rule, situation.aliases)), key=_natural_order)
        except OSError as error:
            raise HarnessError("fix_unreadable", f"cannot list {error.filename}: {error.strerror}") from None
        return _first_new(
            "scripts", ((str(file.relative_to(self._folder)), read_script(file)) for file in files), situation
        )

    def _files(self, keys: set[str]) -> Iterator[Path]:
        for entry in self._folder.iterdir():
            if entry.is_dir() and key_of(entry.name) in keys:
                yield from (file for file in entry.iterdir() if file.is_file() and not _is_litter(file))
            elif entry.suffix == ".sh" and keys & {key_of(entry.stem), key_of(entry.stem.rpartition(".")[0])}:
                yield entry


def _first_new(kind: str, ready: Iterable[tuple[str, str]], situation: Situation) -> Proposal | None:
    """The first (source, script) that has had no verdict in this run."""
    judged = {
        (attempt.authorship.source, attempt.fix.script)
        for attempt in situation.this_run
        if attempt.authorship and attempt.mode is not Mode.INTERRUPTED
    }
    fresh = (
        Proposal(script, Authorship(kind=kind, source=source))
        for source, script in ready
        if (source, script) not in judged
    )
    return next(fresh, None)


def _is_litter(file: Path) -> bool:
    return file.name.startswith((".", "#")) or file.name.endswith(("~", ".bak", ".orig", ".md", ".txt"))


def _natural_order(file: Path) -> list[str]:
    """2 before 10, and `rule.sh` before `rule.2.sh`."""
    return [
        part.zfill(12) if part.isdigit() else part
        for part in re.split(r"(\d+)", str(file).removesuffix(".sh"))
    ]
