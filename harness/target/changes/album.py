"""The pictures of one host that are worth keeping, so that the next costs little or nothing."""

import time

from harness.target.changes import picture
from harness.target.changes.picture import Picture
from harness.target.connections import Connection

_STAYS_TRUE = 60
"""Seconds. What others change in that time, before a fix begins, would be taken for its doing."""


class Album:
    """It has to be told of all that we do to the host."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._latest: Picture | None = None
        self._disk_goes_on = False
        self._true_until = 0.0
        self._saved: tuple[str, Picture | None] = ("", None)

    def take(self, like: Picture | None = None) -> Picture:
        """`like` is a picture from elsewhere, whose copies may serve. Raises if the host cannot be asked."""
        earlier = self._latest or like
        self._latest = picture.take(self._connection, earlier, goes_on_from_it=self._disk_goes_on)
        # The overlay of a root folder gives its folders other inodes at each mount.
        self._disk_goes_on = self._connection.boots
        self._true_until = time.monotonic() + _STAYS_TRUE
        return self._latest

    def recent(self) -> Picture | None:
        """The latest, if we have not changed the host since."""
        if time.monotonic() < self._true_until:
            return self._latest
        return None

    def note_change(self) -> None:
        self._true_until = 0.0

    def note_new_disk(self) -> None:
        """After a restore, or a boot, in which files may be written before the clock is set."""
        self.note_change()
        self._disk_goes_on = False

    def note_save(self, checkpoint: str) -> None:
        if self._disk_goes_on:
            self._saved = (checkpoint, self._latest)

    def note_restore(self, checkpoint: str) -> None:
        """Call once the disk is known to have gone back."""
        name, saved = self._saved
        if name == checkpoint:
            self._latest = saved
            self._disk_goes_on = True
