"""What a unit's files say that it will do at boot."""

from enum import StrEnum


class UnitFile(StrEnum):
    """In the words of systemd's `UnitFileState`."""

    ENABLED = "enabled"
    STATIC = "static"
    """Its package has another unit pull it in."""
    DISABLED = "disabled"
    MASKED = "masked"

    @property
    def starts(self) -> bool:
        return self in (UnitFile.ENABLED, UnitFile.STATIC)


DAEMON_SECTIONS = {
    "coredump": "Coredump",
    "journal-remote": "Remote",
    "journal-upload": "Upload",
    "journald": "Journal",
    "logind": "Login",
    "resolved": "Resolve",
    "system": "Manager",
    "timesyncd": "Time",
    "user": "Manager",
}
"""The section of each of systemd's own daemons, by the name of its `.conf` file."""
