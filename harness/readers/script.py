"""A fix script, from a file or a worker's output."""

from harness.readers.source import MIB, Source, encoding_of, read_bytes, starts_as_binary, unreadable

SIZE_LIMIT = MIB


def read_script(source: Source) -> str:
    data = read_bytes(source, limit=SIZE_LIMIT, code="fix_unreadable")
    try:
        return decode_script(data)
    except ValueError as error:
        raise unreadable(source, error, code="fix_unreadable") from None


def decode_script(data: bytes) -> str:
    """Return the script so that `as_bytes` gives it back, or raise ValueError.

    Only what an editor did in saving it is undone, since no shell could run that: a BOM, wide characters,
    and line ends other than LF.
    """
    encoding = encoding_of(data)
    is_wide = not encoding.startswith("utf-8")
    try:
        script = data.decode(encoding, errors="strict" if is_wide else "surrogateescape")
    except UnicodeDecodeError:
        raise ValueError(f"it is binary data, or {encoding} text that is damaged or cut short") from None
    if "\0" in script or starts_as_binary(data):
        raise ValueError("it is binary data, not a script")
    # The first line shows how the file was saved. A CR further down may be text that the script writes.
    first_line, newline, _ = script.partition("\n")
    if not first_line.endswith("\r"):
        return script
    return script.replace("\r" + newline, "\n")
