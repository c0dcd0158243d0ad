"""The scripts that are not worth applying, or not safe to."""

from functools import cached_property

from harness.core.attempt import Attempt
from harness.core.names import short_name
from harness.fixes import shell
from harness.loop.log import EventLog


class Refusals:
    def __init__(self, log: EventLog, *, retry_harmful: bool) -> None:
        self._log = log
        self._retry_harmful = retry_harmful

    def reason(self, rule: str, script: str) -> str | None:
        """Why a script is not to be applied, as what follows "because"."""
        syntax_error = shell.syntax_error(script)
        if syntax_error:
            return f"its syntax is bad: {syntax_error}"
        digest = shell.text_digest(script)
        harmful = self._harmful.get(digest)
        if harmful and not self._retry_harmful:
            return (
                f"it {self._what_it_did(harmful)} in attempt {harmful.number} of {short_name(harmful.rule)} "
                f"({_harm(harmful)}); waive the rule, or run with --retry-harmful"
            )
        for attempt in self._rejected(rule):
            if attempt.fix.script and shell.text_digest(attempt.fix.script) == digest:
                return f"it is the one rejected in attempt {attempt.number}"
        return None

    def _what_it_did(self, attempt: Attempt) -> str:
        withdrawals = self._log.read(lambda history: history.runs.withdrawals(self._log.target))
        withdrawn = attempt.attempt and withdrawals.get(attempt.attempt.id)
        if withdrawn and withdrawn.left_on_host:
            return "did not last on this host"
        return "harmed this host"

    @cached_property
    def _harmful(self) -> dict[str, Attempt]:
        """By digest, the scripts that harmed the target before this run and have not been accepted since."""
        target = self._log.target
        harmless = self._log.read(lambda history: history.runs.harmless_withdrawals(target))
        harmful = {}
        for attempt in self._log.read(lambda history: history.attempts(target)):
            if not attempt.fix.script or (attempt.attempt and attempt.attempt.id in harmless):
                continue
            if attempt.harmed_host and attempt.run != self._log.id:
                harmful[shell.text_digest(attempt.fix.script)] = attempt
            elif attempt.accepted and harmful:
                harmful.pop(shell.text_digest(attempt.fix.script), None)
        return harmful

    def _rejected(self, rule: str) -> list[Attempt]:
        """A rejection holds only for the host as it was: in this run, and until an ACCEPT of any rule."""
        target = self._log.target
        earlier = self._log.read(lambda history: history.since_any_accept(target, history.rules.lookup(rule)))
        return [attempt for attempt in earlier if attempt.run == self._log.id and attempt.mode.was_judged]


def _harm(attempt: Attempt) -> str:
    reason = attempt.reason
    if attempt.withdrawn:
        reason = attempt.withdrawn.reason
    return reason.removesuffix(".")
