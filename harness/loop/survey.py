"""What is known of each rule on the host as it is, and which rules a fix may have disturbed."""

from collections.abc import Sequence

from harness import explain
from harness.core import events
from harness.core.events import Phase
from harness.core.evidence import Result
from harness.core.fix import Action
from harness.core.text import counted
from harness.errors import HarnessError
from harness.explain import Footprint
from harness.fixes import shell
from harness.loop.log import Log
from harness.scap.results import Results, read_results
from harness.target.host import Host

_ONLY_FILES = {
    Action.APPEND,
    Action.WRITE,
    Action.EDIT,
    Action.CREATE,
    Action.DELETE,
    Action.MODE,
    Action.OWNER,
}


class Survey:
    def __init__(self, host: Host, log: Log, *, rescan_sweeps: bool) -> None:
        self.results: dict[str, Result] = {}
        """The rules of the profile, in its order."""
        self.aliases: dict[str, tuple[str, ...]] = {}
        self._footprints: dict[str, Footprint] = {}
        self._host = host
        self._log = log
        self._rescan_sweeps = rescan_sweeps

    def scan(self, rules: Sequence[str]) -> Results:
        """Scan some rules. What it shows is not learnt, since the host may be about to be reverted."""
        results = read_results(self._host.scan(rules))
        if self._host.scan_fallback:
            self._log.show(
                events.Warned("slice_failed", f"scanned with the whole content: {self._host.scan_fallback}")
            )
        return results

    def scan_profile(self) -> Results:
        self._log.working(Phase.SCAN, "the whole profile")
        results = read_results(self._host.scan())
        self.results.clear()
        self.learn(results)
        if not any(result.passing or result.failing for result in self.results.values()):
            raise HarnessError(
                "content_mismatch",
                f"none of the profile's {counted(len(self.results), 'rule')} applies to {self._log.target}: "
                "the content is for another system, or the profile selects nothing; check [scan]",
            )
        return results

    def refresh(self, rules: Sequence[str]) -> Results:
        results = self.scan(rules)
        self.learn(results)
        return results

    def learn(self, results: Results) -> None:
        for rule, found in results.rules.items():
            if found.result is not Result.NOT_SELECTED:
                self.results[rule], self.aliases[rule] = found.result, found.aliases
            if found.result.passing:
                self._footprints[rule] = explain.footprint(results, found)

    def as_event(self, results: Results, *, final: bool = False) -> events.Scanned:
        titles = {rule: results.rules[rule].title for rule in self.results if rule in results.rules}
        return events.Scanned(dict(self.results), titles, final)

    def disturbed_by(self, script: str, changed: list[str] | None, *, rebooted: bool) -> list[str]:
        """The passing rules that read a file that changed, or running state that the script may have."""
        actions = {change.action for change in shell.changes_of(script)}
        running = rebooted or not actions or not actions <= _ONLY_FILES

        def is_disturbed(footprint: Footprint) -> bool:
            # A walk of the whole disk reads whatever changed, and can take minutes. The final scan does it.
            if footprint.sweeps and not self._rescan_sweeps:
                return False
            return changed is None or (running and footprint.running) or any(map(footprint.reads, changed))

        return [
            rule
            for rule, result in self.results.items()
            if result.passing and is_disturbed(self._footprints[rule])
        ]
