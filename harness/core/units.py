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
