"""The edits for a check that compares computed values, such as the number of programs with that of rules."""

from itertools import islice

from harness.oval.computed import Fault, LineForEachFile, NamedFilesExist, PasswordsChangedInPast
from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import samples
from harness.programs import accounts, format_of
from harness.programs.edits import Edit, NeedsPerson, command
from harness.programs.formats import WantedLine, pattern_for

_MOST_SAMPLES = 40


def edits_for(fault: Fault) -> list[Edit]:
    match fault:
        case LineForEachFile():
            return _one_line_each(fault)
        case PasswordsChangedInPast():
            return [accounts.date_password_today(name) for name in fault.accounts]
        case NamedFilesExist():
            return [accounts.make_home(path, lines) for path, lines in fault.missing.items()]


def _one_line_each(fault: LineForEachFile) -> list[Edit]:
    matcher = fault.matcher
    format_ = format_of(matcher.path or "")
    edits = []
    for name, lines in fault.repeated.items():
        format_.check_editable(matcher, lines[0].path, lines[0].text)
        pattern = rf"^\s*({'|'.join(dict.fromkeys(map(pattern_for, lines)))})\s*$"
        keep = command("keep_first", pattern, *sorted({line.path for line in lines}))
        edits += [Edit(f"Keep only one line for {name}.", (keep,)), *format_.reload("")]
    for name in fault.missing:
        line = _line_naming(name, matcher)
        path = format_.file_for(matcher, line)
        if path is None:
            raise NeedsPerson(f"Decide which file should have `{line}`.")
        format_.check_editable(matcher, path, line)
        edits += format_.set_line(WantedLine(matcher, line, path))
    return edits


def _line_naming(name: str, matcher: LineMatcher) -> str:
    """Return the line with all that the pattern allows, since a filter such as `perm=x` is optional there."""
    format_ = format_of(matcher.path or "")
    lines = []
    for sample in islice(samples(matcher.pattern, name), _MOST_SAMPLES):
        line = format_.complete_line(sample, matcher)
        read = line and not line.has_placeholder and matcher.read(line.text)
        if line and read and read.get("subexpression") == name and len(name.split()) == 1:
            lines.append(line.text.strip())
    if not lines:
        raise NeedsPerson(f"Decide what to do with {name}, which no line that the check takes can name.")
    return max(lines, key=lambda line: len(line.split()))
