"""The workers whose scripts are ready, so that asking them costs nothing.

They offer an earlier fix, the content's own, one derived from the scan, and those in the user's folder.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.core import preambles, regressions
from harness.core.attempt import Attempt, Authorship, Fix, consentable_losses
from harness.core.brief import Decline, FixRequest, Proposal
from harness.core.effective import InForce
from harness.core.names import key_of, keys_of, short_name
from harness.core.paths import is_backup
from harness.core.survey import LOOSENED_CHECK, summary
from harness.core.text import clip, join_items, one_line
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.fixes import vendor
from harness.readers.source import read_script
from harness.store import legacy
from harness.store.database import Database

# Beside backups, a rule's folder may hold hidden files, editors' autosaves and notes.
_IGNORED_PREFIXES = (".", "#")
_IGNORED_SUFFIXES = (".md", ".txt")
_NUMBER = re.compile(r"(\d+)")
_NUMBER_WIDTH = 12
_MAX_QUOTE_LENGTH = 200

_APT_ADVICE = "apt cannot find the package {}. Run `apt-get update`, or add a repository."
_NO_REPOSITORY_ADVICE = (
    "apt cannot find the package {}. It can reach no repository: add one, or give the target a network "
    "(`network = true` for a root folder)."
)
_DNF_ADVICE = "dnf cannot find the package {}. Enable a repository that has it."
# What a fix prints when a package is in no repository.
_MISSING_PACKAGE = {
    re.compile(r"E: Unable to locate package (\S+)"): _APT_ADVICE,
    re.compile(r"E: Package '(\S+)' has no installation candidate"): _APT_ADVICE,
    re.compile(r"Error: Unable to find a match: (\S+)"): _DNF_ADVICE,
}


class ReuseWorker:
    """Fixes accepted earlier for this rule, content and values, on any target, the latest first."""

    adapts = False

    def __init__(self, database: Database) -> None:
        self._database = database

    def propose(self, request: FixRequest) -> Proposal | None:
        if request.is_answered:  # The answer gives the same fix again, or else a new one.
            return None
        with self._database.read() as history:
            accepted = history.reusable(history.rules.lookup(request.rule), request.scan.content)
        # A script that was accepted many times is proposed once.
        sources = {}
        for attempt in accepted:
            # A tailoring can change the values and keep the profile's id.
            has_same_values = legacy.had_profile_values(attempt, request.scan.profile_values)
            was_for_answer = attempt.authorship and attempt.authorship.for_answer
            if attempt.fix.script and has_same_values and not was_for_answer:
                script = _with_todays_preambles(attempt.fix.script, accepted)
                sources[script] = f"attempt {attempt.number} on {attempt.target}"
        for script, source in reversed(sources.items()):
            if not _earlier_attempt(script, source, request):
                return Proposal(script, Authorship(kind="reuse", source=source))
        return None


class VendorWorker:
    """The content's own script, with its variables filled in."""

    adapts = False

    def propose(self, request: FixRequest) -> Proposal | None:
        source = "the content"
        if not request.vendor_fix:
            return None
        script = vendor.prepared(request.vendor_fix)
        earlier = _earlier_attempt(script, source, request)
        if earlier is None:
            return Proposal(script, Authorship(kind="vendor", source=source))
        return _with_repairs(request.vendor_fix, earlier, request)


class DeriveWorker:
    """Fixes derived from the scan's evidence, offline and deterministically."""

    adapts = False

    def propose(self, request: FixRequest) -> Proposal | Decline | None:
        tried = {attempt.fix.script for attempt in request.this_run}
        decline = None
        for derived in request.derived_fixes() if request.derived_fixes else ():
            if isinstance(derived, Decline):
                decline = decline or derived
            elif derived not in tried:
                return Proposal(derived, Authorship(kind="derive", source="the scan's evidence"))
        if decline is None and (question := _question_for_person(request)):
            return Decline(question, needs_person=True)
        return decline


class ScriptsWorker:
    """The user's fixes: `RULE.sh`, `RULE.anything.sh` and every file in `RULE/`, in order of their names."""

    adapts = False

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            message = f"the scripts worker's folder {folder} does not exist; create it, or correct `folder`"
            raise HarnessError("config_invalid", message)
        self._folder = folder

    def propose(self, request: FixRequest) -> Proposal | None:
        try:
            files = self._files_for(keys_of(request.rule, request.aliases))
        except OSError as error:
            raise HarnessError("fix_unreadable", f"cannot list {error.filename}: {error.strerror}") from None
        for file in sorted(files, key=_natural_sort_key):
            script = read_script(file)
            source = str(file.relative_to(self._folder))
            if not _earlier_attempt(script, source, request):
                return Proposal(script, Authorship(kind="scripts", source=source))
        return None

    def _files_for(self, rule_keys: set[str]) -> list[Path]:
        files = []
        for entry in self._folder.iterdir():
            if entry.is_dir() and key_of(entry.name) in rule_keys:
                files += [file for file in entry.iterdir() if _is_script(file)]
            elif entry.suffix == ".sh" and _is_named_after(entry.stem, rule_keys):
                files.append(entry)
        return files


def _earlier_attempt(script: str, source: str, request: FixRequest) -> Attempt | None:
    """Return the attempt of this run that tried this script from this source, if there is one."""
    for attempt in request.this_run:
        if attempt.authorship and attempt.authorship.source == source and attempt.fix.script == script:
            return attempt
    return None


def _with_todays_preambles(script: str, accepted: Iterable[Attempt]) -> str:
    """Return an accepted script as its worker would offer it now. An older history has it bare."""
    if preambles.without_preambles(script) != script:
        return script
    authors = {each.authorship.kind for each in accepted if each.authorship and each.fix.script == script}
    if "vendor" in authors:
        return vendor.prepared(script)
    if "derive" in authors:
        return preambles.with_package_lists(preambles.with_edits_in_place(script))
    return script


def _with_repairs(script: str, earlier: Attempt, request: FixRequest) -> Proposal | None:
    """Append the content's fixes for the rules that its script broke, if that was all that was wrong.

    A correct fix can break another rule, as when installing a package leaves a world-readable log.
    """
    source = "the content, with its scripts for the rules that this broke"
    failed = {check.name for check in earlier.health.failures}
    # What breaks a rule often loosens something too. The combined script is checked for that again.
    broke_only_rules = failed - {LOOSENED_CHECK} == {regressions.CHECK}
    if not (broke_only_rules and earlier.rule_passed and earlier.regressions and request.vendor_fixes_of):
        return None
    if any(attempt.authorship and attempt.authorship.source == source for attempt in request.this_run):
        return None
    repairs = request.vendor_fixes_of(earlier.regressions.broken)
    if None in repairs:
        return None
    # Each in a subshell, since any of them may exit.
    combined = "".join(f"(\n{each}\n)\n" for each in (script, *repairs))
    return Proposal(vendor.prepared(combined), Authorship(kind="vendor", source=source))


def _question_for_person(request: FixRequest) -> str | None:
    """Return what a person must do or decide, if the attempts so far met an obstacle that no fix removes."""
    attempts = []
    for attempt in request.earlier:
        # The host may have changed since an earlier run. Only a harmful fix counts, as it is not retried.
        if attempt.mode.was_judged and (attempt.run == request.run or attempt.harmed_host):
            attempts.append(attempt)
    if not attempts:
        return None

    if losses := consentable_losses(attempts):
        return (
            f"This would {summary(losses)}. If that is what you want, add an [[allow]] for "
            f"{short_name(request.rule)} to site.toml. Otherwise waive the rule."
        )
    if harmful := [attempt for attempt in attempts if _broke_something(attempt)]:
        failures = join_items([check.summary for check in harmful[-1].health.failures], most=2)
        return (
            f"Decide which matters more: this rule, or what its fix breaks ({failures}). "
            "Then waive the rule, or change what breaks."
        )
    last = attempts[-1]
    if last.withdrawn:
        return f"The fix was withdrawn ({last.withdrawn.reason}). Write another, or waive the rule."
    if last.mode is Mode.FIX_FAILED:
        return _advice_on_failure(last.fix)
    if last.effective and last.effective.status is InForce.UNMET:
        return f"The setting is still not in force: {last.effective.in_words}. Find out what overrides it."
    return None


def _broke_something(attempt: Attempt) -> bool:
    return attempt.health.failed and (attempt.harmed_host or (attempt.rule_passed and attempt.broke_rules))


def _advice_on_failure(fix: Fix) -> str:
    output = (fix.output or "").strip()
    for pattern, advice in _MISSING_PACKAGE.items():
        if package := pattern.search(output):
            if preambles.NO_REPOSITORY in output:
                return _NO_REPOSITORY_ADVICE.format(clip(package[1], _MAX_QUOTE_LENGTH))
            return advice.format(clip(package[1], _MAX_QUOTE_LENGTH))
    last_lines = clip(one_line(" ".join(output.splitlines()[-2:])), _MAX_QUOTE_LENGTH)
    cause = last_lines or f"it exited with {fix.exit_code}"
    return f"The fix failed ({cause}). Remove the cause on the host, and run again."


def _is_named_after(stem: str, rule_keys: set[str]) -> bool:
    # A rule's full id has dots of its own, so the stem is tried both whole and without its last part.
    without_variant = stem.rpartition(".")[0]
    return key_of(stem) in rule_keys or key_of(without_variant) in rule_keys


def _is_script(file: Path) -> bool:
    is_ignored = file.name.startswith(_IGNORED_PREFIXES) or file.name.endswith(_IGNORED_SUFFIXES)
    return file.is_file() and not is_ignored and not is_backup(file.name)


def _natural_sort_key(file: Path) -> list[str]:
    """Sort 2 before 10, and `rule.sh` before `rule.2.sh`."""
    parts = _NUMBER.split(str(file).removesuffix(".sh"))
    for index, part in enumerate(parts):
        if part.isdigit():
            parts[index] = part.zfill(_NUMBER_WIDTH)
    return parts
