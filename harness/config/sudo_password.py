"""sudo's password for one host, and whether it may still be tried there. It is only ever in memory."""

import os
import re

from harness.core.secrets import MASK
from harness.errors import HarnessError


class SudoPassword:
    """All connections of one command to one host share this, so that a refusal holds for them all."""

    def __init__(self, text: str, source: str) -> None:
        """`source` is where it came from, such as `-K`, for messages."""
        self._text = text
        self.source = source
        self.was_accepted = False
        self.is_refused = False

    def __repr__(self) -> str:
        return f"SudoPassword({MASK})"

    @property
    def problem(self) -> str | None:
        """Why it cannot be given to sudo at all, if it cannot."""
        if not self._text:
            return f"the sudo password from {self.source} is empty or not set"
        if re.search(r"[\r\n\0]", self._text):  # sudo would take each line for a try.
            return f"the sudo password from {self.source} has a line break or a NUL in it"
        return None

    def require(self) -> None:
        if self.problem:
            raise HarnessError("secret_missing", f"{self.problem}; correct that, or type it after giving -K")

    def line(self) -> bytes:
        """Return the password as a line of input. The line is empty if the password must not be tried."""
        if self.is_refused or self.problem:
            return b"\n"
        return os.fsencode(self._text) + b"\n"

    def allow_again(self) -> None:
        """Forget a refusal, unless the host has never taken the password: then it may just be wrong."""
        if self.was_accepted:
            self.is_refused = False
