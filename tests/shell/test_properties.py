import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.shell import approach_of, changes_of, text_digest
from tests.shell.test_approach import GROUPS

KINDS = ["append", "replace", "tee", "document", "staged", "edit", "mode"]
PATHS = ["/etc/a", "/etc/a.d/1 b.conf", "/etc/c"]
LINES = ["A no", "A  no", "A=no", "# $A 'b' \"c\"", "é; *"]
NOISE = [
    "echo 'Working...'",
    "printf '%s\\n' done >&2",
    "set -eu",
    "grep -q A /etc/a",
    "sshd -t 2>/dev/null",
    "cp -p /etc/a /etc/a.bak.$(date +%s)",
    "logger fixed",
]
SEPARATORS = ["\n", "; ", " && ", " &&\n  ", " # it's next\n\n", " || exit 1\n"]

steps = st.tuples(st.sampled_from(KINDS), st.sampled_from(PATHS), st.sampled_from(LINES))
fixes = st.lists(steps, min_size=1, max_size=4)


class Speller:
    """Spells a fix in a way that hypothesis picks."""

    def __init__(self, data):
        self.pick = lambda *choices: data.draw(st.sampled_from(choices))
        self.assignments = []
        self.bodies = []

    def script(self, fix):
        text = ""
        for number, step in enumerate(fix):
            for command in [*self.commands(number, *step), *self.pick([], [self.pick(*NOISE)])]:
                guard = self.pick("{}", "if [ -d /etc ]; then {}; fi", "grep -q B /etc/c || {}", "{{ {}; }}")
                separator = self.pick(*SEPARATORS)
                first, newline, rest = separator.partition("\n")
                text += guard.format(command) + first + newline + (self.due() if newline else "") + rest
        head = self.pick("", "#!/bin/bash\n") + "".join(self.assignments)
        return f"{head}{text}true\n{self.due()}".replace("\n", self.pick("\n", "\r\n"))

    def due(self):
        """The bodies of here-documents follow the next newline."""
        bodies, self.bodies = self.bodies, []
        return "".join(bodies)

    def commands(self, number, kind, path, line):
        file, text = self.word(path), self.word(line)
        match kind:
            case "append" | "replace":
                return [self.command("echo", [text], (">>" if kind == "append" else ">") + file)]
            case "tee":
                return [
                    f"echo {text} | " + self.command("tee", [self.pick("-a", "--append"), file], ">/dev/null")
                ]
            case "document":
                marker = self.pick("EOF", "END")
                self.bodies.append(f"{line}\n{marker}\n")
                return [self.command("cat", [f"<<'{marker}'"], f"> {file}")]
            case "staged":
                staged = self.pick(f"/tmp/x{number}", f"/var/tmp/y{number}.$$", f"{file}.tmp{number}")
                return [f"grep -v {text} {file} > {staged}", self.command("mv", [staged, file])]
            case "edit":
                options = self.pick("-i -E", "-Ei", "-r -i.orig", "--in-place -E -e")
                return [self.command("sed", [options, self.word(f"s/^A.*/{line}/"), file])]
        return [self.command("chmod", [self.pick("", "0") + str(600 + LINES.index(line)), file])]

    def command(self, name, words, redirection=""):
        words = [self.pick("", "sudo ", "/usr/bin/", "sudo -E /bin/", "command ", "\\") + name, *words]
        words.insert(self.pick(*range(len(words) + 1)), redirection)
        return self.pick(" ", "\t ", " \\\n  ").join(words)

    def word(self, text):
        name = f"{self.pick('v', 'VALUE_')}{len(self.assignments)}"
        self.assignments.append(f"{name}={shlex.quote(text)}\n")
        return self.pick(
            shlex.quote(text),
            shlex.quote(text[:2]) + shlex.quote(text[2:]),
            '"' + text.replace('"', '\\"').replace("$", "\\$") + '"',
            "".join("\\" + letter for letter in text),
            "$'" + text.replace("'", "\\'") + "'",
            f'"${name}"',
            f'"${{{name}}}"',
        )


def fingerprint(fix, data):
    return approach_of(Speller(data).script(fix)).fingerprint


@given(fixes, st.data())
def test_respelling_never_changes_the_fingerprint(fix, data):
    assert fingerprint(fix, data) == fingerprint(fix, data)


@given(fixes, st.data())
def test_another_tool_file_or_value_always_changes_the_fingerprint(fix, data):
    place = data.draw(st.integers(0, len(fix) - 1))
    other = data.draw(steps.filter(lambda step: step != fix[place]))
    assert fingerprint(fix, data) != fingerprint([*fix[:place], other, *fix[place + 1 :]], data)


@given(fixes, steps, st.data())
def test_a_further_step_always_changes_the_fingerprint(fix, step, data):
    assert fingerprint(fix, data) != fingerprint([*fix, step], data)


def read(script):
    approach = approach_of(script)
    assert approach is None or (approach.summary and approach.summary.isprintable())
    assert all(change.command for change in changes_of(script))
    assert text_digest(script)


FRAGMENTS = [
    *"\0\r\n\t '\"`\\$(){}[]<>|&;#=!*-\ud800\ufdd0",
    "<<",
    "$(",
    "${",
    "((",
    "[[ ",
    "fi",
    "$'\\ud800'",
]


@given(
    st.sampled_from([script for group in GROUPS for script in group]),
    st.lists(
        st.tuples(st.integers(0, 100), st.integers(0, 5), st.sampled_from(FRAGMENTS) | st.text(max_size=3))
    ),
)
def test_a_mutated_script_never_raises(script, mutations):
    for place, length, fragment in mutations:
        script = script[:place] + fragment + script[place + length :]
    read(script)


ENDLESS = {
    "substitutions": "$(" * 5000 + ")" * 5000,
    "conditions": "if a; then " * 500 + "b" + "; fi" * 500,
    "doubling": "a=x;" + "a=$a$a;" * 100 + "echo $a > /f",
    "recursion": "f() { f; f; }; f",
    "eval": 'x=\'eval "$x"\'; eval "$x"',
    "arithmetic": "((" + "a[ " * 100_000 + "))",
    "braces": "rm " + "{a,b}" * 50,
    "size": "echo a >> /etc/f\n" * 62_000,
}


@pytest.mark.parametrize("script", ENDLESS.values(), ids=ENDLESS)
def test_a_script_too_costly_to_follow_is_compared_as_text(script):
    assert approach_of(script).summary == "a script that is compared as text"
