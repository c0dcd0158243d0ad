"""Why the scanner did not pass a rule: a few lines for a person, and the same as data."""

from enum import StrEnum

from msgspec import Struct


class Cause(StrEnum):
    NO_MATCHING_LINE = "no_matching_line"
    """No line matches `pattern`. The results do not tell whether the file exists."""
    FORBIDDEN_LINE = "forbidden_line"
    """The line in `line` must go."""
    WRONG_VALUE = "wrong_value"
    WRONG_MODE = "wrong_mode"
    WRONG_OWNER = "wrong_owner"
    WRONG_GROUP = "wrong_group"
    WRONG_COUNT = "wrong_count"
    """There are too many or too few of something, such as a setting that must stand once."""
    CONFLICT = "conflict"
    """The wanted value is set, but the line in `line` sets another."""
    NOT_LOADED = "not_loaded"
    """Right on disk, and only the running state lags: a reload or a reboot would cure it."""
    MISSING = "missing"
    """A file, package, unit, mount or other `subject` is absent."""
    FORBIDDEN = "forbidden"
    """A file, package, unit, mount or other `subject` must be absent."""
    WRONG_FILE = "wrong_file"
    """The fix wrote the setting to `fix_path`, which the check does not read."""
    PATTERN_MISSED = "pattern_missed"
    """The fix wrote `fix_line` to a file that the check reads, but `pattern` does not match it."""
    NO_EFFECT = "no_effect"
    """The fix spells out what is wanted, yet the scan did not see it."""
    NOT_IN_FORCE = "not_in_force"
    """The scanner is satisfied, but the program has another value, from `path` if that is given."""
    UNMET_CONDITION = "unmet_condition"
    """The check asks for something that no setting changes, such as another operating system."""
    SCANNER_ERROR = "scanner_error"
    NOT_APPLICABLE = "not_applicable"
    NOT_CHECKED = "not_checked"
    NO_EVIDENCE = "no_evidence"
    """The results do not say why."""


class Subject(StrEnum):
    """The kind of thing that a finding is about."""

    LINE = "line"
    FILE = "file"
    PACKAGE = "package"
    UNIT = "unit"
    SYSCTL = "sysctl"
    MOUNT = "mount"
    ACCOUNT = "account"
    OTHER = "other"


class Finding(Struct, frozen=True):
    """One reason why the host does not pass.

    `place`, `wanted` and `found` are phrases for people. The fields after them are for programs: plain values
    with no quoting, and None where the results do not tell.
    """

    cause: Cause
    place: str
    wanted: str
    found: str
    subject: Subject = Subject.OTHER
    name: str | None = None
    """The package, unit, sysctl key, mount point or account."""
    path: str | None = None
    """One concrete file. For a missing line it is a file that the check reads, and need not exist yet."""
    pattern: str | None = None
    """The scanner's pattern for a line, in Perl syntax."""
    example: str | None = None
    """Text that was checked to match `pattern` and to hold a wanted value."""
    example_has_placeholder: bool = False
    """The pattern leaves part of `example` open, such as a host name: it is a form to fill in."""
    profile_value: str | None = None
    """The id of the XCCDF Value that decides what is wanted, which a tailoring can change."""
    line: str | None = None
    """The offending line as it stands in `path`."""
    attribute: str | None = None
    """What `value` is the value of: `mode`, `user_id`, `mount_options`, `ActiveState`."""
    value: str | None = None
    """A value that would be accepted: `0600`, `1`, `noexec`."""
    fix_path: str | None = None
    fix_line: str | None = None
    """The line of the fix that came nearest, which it wrote to `fix_path`."""
    other_rule: str | None = None
    """The rule whose setting this is, if not the one explained."""
    option: int = 0
    """0 is the nearest way to a pass, which needs all of its findings mended. 1 and up are other ways."""
    definition_id: str | None = None
    test_id: str | None = None
    object_id: str | None = None
    state_ids: tuple[str, ...] = ()


class Explanation(Struct, frozen=True):
    text: str
    findings: tuple[Finding, ...] = ()


def names_a_cause(explanation: Explanation | None) -> bool:
    """Return whether there is an explanation that says more than that the evidence is missing."""
    if explanation is None:
        return False
    return any(finding.cause is not Cause.NO_EVIDENCE for finding in explanation.findings)
