"""A line for each entry: the `journalctl -o short` family, and syslog files."""

import re

from harness.core.evidence import Entry
from harness.readers.journal.blocks import Parsed, lines_of

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
FULL_TIME = rf"\w+\.? \d{{4}}-\d\d-\d\d {_CLOCK} \S+"
_TIME = "|".join(
    (
        rf"[^\W\d]{{3,5}}\.? [ \d]?\d {_CLOCK}",  # short, short-precise, classic syslog
        rf"\d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?",  # short-iso, RFC 3339
        FULL_TIME,  # short-full, with-unit
        r"\d{9,}\.\d{6}",  # short-unix
        r"\[ *\d+\.\d{6}[^\]]{0,30}\]",  # short-monotonic, short-delta
    )
)
# <PRI>TIME HOST SOURCE[PID]: MESSAGE, of which only the time is always there.
_LINE = re.compile(
    rf"(?:<(?P<pri>\d{{1,3}})>)?(?P<time>{_TIME}) "
    r"(?:(?:\S+ )??(?P<source>[^\s\[]+?)(?:\[\d+\])?:(?: |$))?(?P<message>.*)"
)
# <PRI>1 TIME HOST SOURCE PID MSGID [STRUCTURED DATA] MESSAGE
_RFC_5424 = re.compile(
    r"<(?P<pri>\d{1,3})>1 (?P<time>\S+) \S+ (?P<source>\S+) \S+ \S+ (?:-|(?:\[[^\]]*\])+) ?(?P<message>.*)"
)
_PRIORITIES_PER_FACILITY = 8


def starts_entry(line: str) -> bool:
    return _match(line) is not None


def parse(text: str) -> Parsed:
    entries: list[tuple[re.Match[str], list[str]]] = []
    unreadable_lines = 0
    for line in lines_of(text):
        head = _match(line)
        if head:
            entries.append((head, [head["message"]]))
        elif entries and line[0].isspace():  # journalctl indents the further lines of a message.
            _, message = entries[-1]
            message.append(line.strip())
        else:
            unreadable_lines += 1
    return Parsed([_entry(head, message) for head, message in entries], unreadable_lines)


def _match(line: str) -> re.Match[str] | None:
    return _LINE.match(line) or _RFC_5424.match(line)


def _entry(head: re.Match[str], message: list[str]) -> Entry:
    priority = None
    if head["pri"]:
        priority = int(head["pri"]) % _PRIORITIES_PER_FACILITY
    return Entry("\n".join(message), head["source"], priority, head["time"])
