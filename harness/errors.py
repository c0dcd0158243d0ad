"""The expected errors. One that a caller catches has a class; the others differ only in their code."""

from typing import ClassVar


class HarnessError(Exception):
    """Bad input or a broken environment, as opposed to a bug.

    `code` is stable and meant for programs. `message` is one line that says what failed, where, and what
    to do next.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class CodedError(HarnessError):
    """An error whose class fixes its code."""

    CODE: ClassVar[str]

    def __init__(self, message: str) -> None:
        super().__init__(self.CODE, message)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # A process pool pickles an error, and would otherwise pass the code to the constructor too.
        return type(self), (self.message,)


class RuleNotFound(CodedError):
    CODE = "rule_not_found"


class AttemptConflict(CodedError):
    """An attempt's id is already stored, with other results or another fix."""

    CODE = "attempt_conflict"


class StaleResults(CodedError):
    """The results that were given for a fix come from an earlier scan."""

    CODE = "stale_results"


class HistoryUnavailable(CodedError):
    CODE = "history_unavailable"


class ScanPruned(CodedError):
    """The history has a scan's results, but no longer its file."""

    CODE = "scan_pruned"


class TargetBusy(CodedError):
    """Another run is working on the target."""

    CODE = "target_busy"


class TargetFailed(CodedError):
    """One of our own commands did not work on the target."""

    CODE = "target_failed"


class CheckpointFailed(CodedError):
    """The back end could not save, restore, delete or list snapshots."""

    CODE = "snapshot_failed"


class RevertFailed(CodedError):
    """The target did not go back to a healthy checkpoint. The message says how it was left."""

    CODE = "revert_failed"


class ScanError(HarnessError):
    """A scan of the target gave no results that can be used."""


class ScanFailed(CodedError, ScanError):
    CODE = "scan_failed"


class ScanIncomplete(CodedError, ScanError):
    """The scan timed out, or lost its connection."""

    CODE = "scan_cut_short"


class ScanDisconnected(ScanIncomplete):
    """The scan lost its connection."""
