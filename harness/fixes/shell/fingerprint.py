"""The digest of a script's work."""

import json

from harness.fixes.shell.command import Command, Step
from harness.fixes.shell.scratch import Scratch
from harness.fixes.shell.values import digest, joined, rewritten


def digest_of(steps: list[Step], scratch: Scratch) -> str:
    numbers: dict[str, int] = {}

    def anonymous(word: str) -> str:
        """A scratch file goes by the order of its first use."""
        prefix = word[:3] if word.startswith(("if=", "of=")) else ""
        path = word.removeprefix(prefix)
        if not (part := scratch.arbitrary_part(path)):
            return word
        return f"{prefix}\0{numbers.setdefault(part, len(numbers))}{path.removeprefix(part)}"

    described = [
        [
            [rewritten(word, anonymous) for word in (*step.command.words, step.stdin.text)],
            sorted(step.stdin.tools),
        ]
        for step in _merged(steps)
    ]
    return digest(json.dumps(described))


def _merged(steps: list[Step]) -> list[Step]:
    """Make `echo a > f; echo b >> f` the one write that `{ echo a; echo b; } > f` is."""
    runs: list[list[Step]] = []
    for step in steps:
        first = runs[-1][0].command if runs else None
        if first and first.name in (">", ">>") and step.command == Command(">>", (), first.operands):
            runs[-1].append(step)
        else:
            runs.append([step])
    return [Step(run[0].command, joined([step.stdin for step in run])) for run in runs]
