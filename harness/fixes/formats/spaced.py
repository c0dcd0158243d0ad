"""Files of `NAME value`, in which a name stands once."""

from harness.fixes.formats.base import Format, first_word


class SpacedSettings(Format):
    files = ("/etc/login.defs", "/etc/ssh/ssh_config*", "/etc/adduser.conf")

    def key(self, line: str) -> str | None:
        return super().key(line) or first_word(line)
