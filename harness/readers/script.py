"""A fix script, as a file."""

from harness.readers.source import MIB, Source, decode, read_bytes, starts_as_binary, unreadable

SIZE_LIMIT = MIB


def read_script(source: Source) -> str:
    data = read_bytes(source, limit=SIZE_LIMIT, code="fix_unreadable")
    script = decode(data)
    if "\0" in script or starts_as_binary(data):
        raise unreadable(source, "it is binary data, not a script", code="fix_unreadable")
    return script
