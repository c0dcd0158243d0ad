"""The workers that have their scripts ready: an earlier fix, the content's own, and the user's folder."""

import re
from pathlib import Path

from harness.core import regressions
from harness.core.attempt import Attempt, Authorship
from harness.core.brief import Proposal, Situation
from harness.core.names import key_of, keys_of
from harness.errors import HarnessError
from harness.readers.script import read_script
from harness.store.database import Database

# What editors, patches and people leave in a rule's folder beside the fixes.
_IGNORED_PREFIXES = (".", "#")
_IGNORED_SUFFIXES = ("~", ".bak", ".orig", ".md", ".txt")
_NUMBER = re.compile(r"(\d+)")
_NUMBER_WIDTH = 12


class ReuseWorker:
    """Fixes accepted earlier for this rule, content and values, on any target, the latest first."""

    adapts = False

    def __init__(self, database: Database) -> None:
        self._database = database

    def propose(self, situation: Situation) -> Proposal | None:
        with self._database.read() as history:
            accepted = history.reusable(history.rules.lookup(situation.rule), situation.scan.content)
        # A script that was accepted many times is proposed once.
        sources = {}
        for attempt in accepted:
            # A tailoring can change the values and keep the profile's id. Earlier releases recorded none.
            has_same_values = attempt.scan.profile_values in (None, situation.scan.profile_values)
            if attempt.fix.script and has_same_values:
                sources[attempt.fix.script] = f"attempt {attempt.number} on {attempt.target}"
        for script, source in reversed(sources.items()):
            if not _judged(script, source, situation):
                return Proposal(script, Authorship(kind="reuse", source=source))
        return None


class VendorWorker:
    """The content's own script, with its variables filled in."""

    adapts = False

    def propose(self, situation: Situation) -> Proposal | None:
        source = "the content"
        if not situation.vendor_fix:
            return None
        judged = _judged(situation.vendor_fix, source, situation)
        if judged is None:
            return Proposal(situation.vendor_fix, Authorship(kind="vendor", source=source))
        return _with_repairs(situation.vendor_fix, judged, situation)


def _with_repairs(script: str, judged: Attempt, situation: Situation) -> Proposal | None:
    """A right fix may break another rule in passing, as when an install leaves a log that all can read."""
    source = "the content, with its scripts for the rules that this broke"
    broke_only_rules = {check.name for check in judged.health.failures} == {regressions.CHECK}
    if not (broke_only_rules and judged.rule_passed and judged.regressions and situation.vendor_fixes_of):
        return None
    if any(attempt.authorship and attempt.authorship.source == source for attempt in situation.this_run):
        return None
    repairs = situation.vendor_fixes_of(judged.regressions.broken)
    if None in repairs:
        return None
    # Each in a subshell, since any of them may exit.
    combined = "".join(f"(\n{each}\n)\n" for each in (script, *repairs))
    return Proposal(combined, Authorship(kind="vendor", source=source))


class ScriptsWorker:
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
            files = self._files_for(keys_of(situation.rule, situation.aliases))
        except OSError as error:
            raise HarnessError("fix_unreadable", f"cannot list {error.filename}: {error.strerror}") from None
        for file in sorted(files, key=_natural_order):
            script = read_script(file)
            source = str(file.relative_to(self._folder))
            if not _judged(script, source, situation):
                return Proposal(script, Authorship(kind="scripts", source=source))
        return None

    def _files_for(self, rule_keys: set[str]) -> list[Path]:
        files = []
        for entry in self._folder.iterdir():
            if entry.is_dir() and key_of(entry.name) in rule_keys:
                files += [file for file in entry.iterdir() if _is_fix(file)]
            elif entry.suffix == ".sh" and _names_rule(entry.stem, rule_keys):
                files.append(entry)
        return files


def _judged(script: str, source: str, situation: Situation) -> Attempt | None:
    """The attempt in which it has had a verdict in this run."""
    for attempt in situation.this_run:
        if attempt.authorship and attempt.authorship.source == source and attempt.fix.script == script:
            return attempt
    return None


def _names_rule(stem: str, rule_keys: set[str]) -> bool:
    # A rule's full id has dots of its own, so the stem is tried both whole and without its last part.
    without_variant = stem.rpartition(".")[0]
    return key_of(stem) in rule_keys or key_of(without_variant) in rule_keys


def _is_fix(file: Path) -> bool:
    is_ignored = file.name.startswith(_IGNORED_PREFIXES) or file.name.endswith(_IGNORED_SUFFIXES)
    return file.is_file() and not is_ignored


def _natural_order(file: Path) -> list[str]:
    """2 before 10, and `rule.sh` before `rule.2.sh`."""
    parts = _NUMBER.split(str(file).removesuffix(".sh"))
    for index, part in enumerate(parts):
        if part.isdigit():
            parts[index] = part.zfill(_NUMBER_WIDTH)
    return parts
