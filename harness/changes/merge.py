"""Take one fix's lines out of a file that has changed since."""

from difflib import SequenceMatcher


class MergeConflict(Exception):
    """The fix's own lines have changed since."""


def reverse_edit(before: bytes, after: bytes, current: bytes) -> bytes:
    """Return `current` with the change from `before` to `after` taken back. Raises MergeConflict.

    diff3 would see a conflict where two fixes appended one after the other, which is usual. Here, only
    a change to the fix's own lines is one.
    """
    if current == after:
        return before
    old, new, now = (_lines(text) for text in (before, after, current))
    place_now: dict[int, int] = {}
    for start, start_now, size in SequenceMatcher(None, new, now, autojunk=False).get_matching_blocks():
        place_now |= {start + offset: start_now + offset for offset in range(size)}

    dropped = set()
    put_before: dict[int, list[bytes]] = {}
    for tag, start, end, old_start, old_end in SequenceMatcher(None, new, old, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        if not all(line in place_now for line in range(start, end)):
            raise MergeConflict("a line that the fix wrote has been changed or removed since")
        dropped |= {place_now[line] for line in range(start, end)}
        removed = old[old_start:old_end]
        are_back = start == end and all(now.count(line) >= old.count(line) for line in removed)
        if removed and not are_back:
            put_before.setdefault(_place(start, place_now), []).extend(removed)

    merged = []
    for place, line in enumerate([*now, None]):
        merged += put_before.get(place, [])
        if line is not None and place not in dropped:
            merged.append(line)
    return b"".join(line + b"\n" for line in merged)


def _lines(text: bytes) -> list[bytes]:
    return text.removesuffix(b"\n").split(b"\n") if text else []


def _place(line: int, place_now: dict[int, int]) -> int:
    if line in place_now:
        return place_now[line]
    if line - 1 in place_now:
        return place_now[line - 1] + 1
    if line == 0:
        return 0
    raise MergeConflict("the lines around one that the fix removed have changed since")
