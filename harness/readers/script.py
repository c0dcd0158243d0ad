"""A fix script, as a file."""

from harness.errors import HarnessError
from harness.readers.source import MIB, Source, name_of, read_text

SIZE_LIMIT = MIB


def read_script(source: Source) -> str:
    script = read_text(source, limit=SIZE_LIMIT, code="fix_unreadable")
    if "\0" in script:
        raise HarnessError(
            "fix_unreadable", f"cannot read {name_of(source)}: it is binary data, not a script"
        )
    return script
