"""A scan of a whole profile, as the history keeps it."""

from collections.abc import Mapping

from msgspec import Struct

from harness.core.effective import Effective, is_false_pass
from harness.core.evidence import AfterBoot, Result
from harness.core.text import counted


class Tailoring(Struct, frozen=True, kw_only=True):
    """How a scan departs from the benchmark's own profile."""

    id: str | None = None
    """None if the results do not hold the tailoring file."""
    extends: str | None = None
    """The benchmark's profile that it starts from, if that is known."""
    deselected: tuple[str, ...] = ()
    """The rules of that profile, or else of the benchmark, that were not scanned."""
    added: tuple[str, ...] = ()
    values: Mapping[str, str] = {}
    """By id, the values that it sets."""
    refined: tuple[str, ...] = ()
    """The rules whose severity, role or check it changes."""


class ScanSummary(Struct, frozen=True, kw_only=True):
    """All of a scan but its rules. A chart of many scans needs no more."""

    target: str
    time: str
    """In UTC, as `clock.now` has it."""
    digest: str
    """The SHA-256 of its file, unpacked. Empty for a scan that is known only from a run's events."""
    file: str | None = None
    """Where it was imported from."""
    run: str | None = None
    final: bool = False
    """It is that of the run's closing check."""
    is_arf: bool = True
    host: str | None = None
    scanner: str | None = None
    benchmark: str | None = None
    benchmark_version: str | None = None
    profile: str | None = None
    tailoring: Tailoring | None = None
    counts: Mapping[Result, int] = {}
    """A pass that the scan found not to be in force counts as `fail`."""
    probed: bool = False
    """Whether the programs were asked what they have in force."""
    unanswered: int = 0
    """For how many rules a program was asked, and failed or timed out."""
    by_rule: bool = False
    """Whether it was made with `oscap --rule`, where its tailoring does not show that."""
    without_kernel: int | None = None
    """How many rules do not apply because the target has no kernel. None in a scan of revision 0005."""
    container: bool = False
    """Whether the config said that the target is meant to have no kernel."""
    mac_addresses: tuple[str, ...] = ()
    completed_from: str | None = None
    """The time of the earlier scan from which a report takes the rules that this one left out. Not stored."""

    @property
    def is_partial(self) -> bool:
        """Whether it leaves out rules that no tailoring file deselects, as `oscap --rule` does."""
        if self.run or self.probed:  # We store only scans of a whole profile.
            return False
        if self.by_rule:
            return True
        tailoring = self.tailoring
        return tailoring is not None and tailoring.id is None and tailoring.extends == self.profile

    @property
    def extends(self) -> str | None:
        if self.tailoring is None:
            return None
        return self.tailoring.extends


KERNEL_ADVICE = "install a kernel package (on Debian, linux-base), or set `container = true` in [target]"


def without_kernel_message(target: str, rules: int) -> str:
    left_out = counted(rules, "rule")
    return f"the content takes {target} for a container, and so leaves out {left_out}; {KERNEL_ADVICE}"


class ScannedRule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: str
    result: Result
    title: str = ""
    severity: str = "unknown"
    references: tuple[str, ...] = ()
    """Its CIS numbers and STIG ids. Rules may share one."""
    aliases: tuple[str, ...] = ()
    """Its CCE and STIG ids, but for those that another rule has too."""
    after_boot: AfterBoot | None = None
    override: str | None = None
    """Who changed the result and why, if a person did."""
    values: Mapping[str, str] = {}
    """By id, the profile's values that its check or its own fix takes."""
    check: str | None = None
    """A digest of its check, if the results hold that."""
    explanation: str | None = None
    """Of a rule that fails, or that the scanner could not judge."""
    hollow: str | None = None
    """Why its pass is due only to something being absent."""
    effective: Effective | None = None

    @property
    def is_false_pass(self) -> bool:
        return is_false_pass(self.result, self.after_boot, self.effective)

    @property
    def is_unanswered(self) -> bool:
        return self.effective is not None and self.effective.no_answer

    @property
    def result_in_force(self) -> Result:
        return Result.FAIL if self.is_false_pass else self.result


class WholeScan(Struct, frozen=True):
    summary: ScanSummary
    rules: Mapping[str, ScannedRule]
    """By id, those that the scan selected."""


class PackedFile(Struct, frozen=True):
    digest: str
    packed: bytes
    """With xz."""
