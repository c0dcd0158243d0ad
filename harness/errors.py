"""The one expected error."""


class HarnessError(Exception):
    """Bad input or a broken surrounding, as opposed to a bug.

    `code` is stable and meant for programs. `message` is one line that says what failed, where, and what
    to do next.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
