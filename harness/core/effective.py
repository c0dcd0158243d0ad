"""Whether the program that reads a setting has what a rule wants, whatever the scanner said."""

from enum import StrEnum

from msgspec import Struct

from harness.core.evidence import AfterBoot, Check, Notice, Result, is_satisfied

CHECK = "effective"
INEFFECTIVE_PASS = "ineffective_pass"


class InForce(StrEnum):
    MET = "met"
    UNMET = "unmet"
    UNKNOWN = "unknown"


class GapKind(StrEnum):
    """Who is wrong when the scanner says fail."""

    SCANNER_BLIND = "scanner_blind"
    FIX_WRONG = "fix_wrong"
    UNKNOWN = "unknown"


class Effective(Struct, frozen=True):
    """What a program has in force. With the status `unknown`, the other keys may be null."""

    status: InForce
    program: str | None = None
    setting: str | None = None
    wanted: str | None = None
    value: str | None = None
    """Null if it is not set."""
    source: str | None = None
    """The file that wins. Null for the program's default, and for running state."""
    when: str | None = None
    """What the value holds for, if not always: `after boot`, `for Match User backup`."""
    command: str | None = None
    output: str | None = None
    """How the program was asked, and what it said of this setting."""
    no_answer: bool = False
    """The status is `unknown` because the program failed or timed out. What it said before still holds."""
    is_exception: bool = False
    """The value is an exception that somebody has made for certain users, whom `when` names."""
    needs_person: bool = False
    """The value is a placeholder or names a missing file, and only the site knows the right one."""
    by_answer: bool = False
    """It is an answer in site.toml that wants another value, and not the rule."""

    @property
    def in_words(self) -> str:
        has = f"has {self.setting} = {self.value}" if self.value is not None else f"has no {self.setting}"
        words = " ".join(filter(None, (self.program, has, self.when)))
        if self.source:
            words += f", from {self.source}"
        if self.status is InForce.UNMET and self.wanted:
            words += f"; {'site.toml' if self.by_answer else 'the rule'} wants {self.wanted}"
        return words

    @property
    def doubt(self) -> str | None:
        """What is to be said against the rule's pass."""
        if self.status is not InForce.UNMET:
            return None
        return f"the scanner is satisfied, but the setting is not in force: {self.in_words}"

    def against_pass(self, *, reverts: bool) -> tuple[list[Check], list[Notice]]:
        if self.doubt is None:
            return [], []
        if reverts:
            return [Check(CHECK, ok=False, detail=self.doubt)], []
        return [], [Notice(INEFFECTIVE_PASS, self.doubt)]


def is_false_pass(result: Result | None, after_boot: AfterBoot | None, effective: Effective | None) -> bool:
    """Return whether the scanner is satisfied and the setting is not in force. That counts as `fail`."""
    return is_satisfied(result, after_boot) and effective is not None and effective.status is InForce.UNMET


def gap_kind_of(result: Result | None, effective: Effective | None) -> GapKind | None:
    if result is not Result.FAIL or effective is None:
        return None
    if effective.status is InForce.MET:
        return GapKind.SCANNER_BLIND
    if effective.status is InForce.UNMET:
        return GapKind.FIX_WRONG
    return GapKind.UNKNOWN
