"""Spellings of one fix, which must not add up to a gap, and near ones that are other fixes."""

import pytest

from harness.shell import approach_of, other_language
from tests.corpus import CORPUS, needs_corpus

EDIT = "sed -i 's/^Mode.*/Mode strict/' /etc/app.conf"
ADD = "echo 'Mode strict' >> /etc/app.conf"
PYTHON = "with open('/etc/app.conf', 'a') as file:\n    file.write('Mode strict\\n')\n"
CHATTY_PYTHON = '''"""Set the mode."""
import os, subprocess
print(f"starting as {str(1)}")
with open( "/etc/app.conf","a" ) as out:  # append
    # The whole line.

    out.write("Mode strict\\n")
subprocess.run(["sshd", "-t"], check=True)
assert os.path.exists("/etc/app.conf")
exit(0)
'''
PERL = 'open(my $f, ">>", "/etc/app.conf");\nprint $f "Mode strict\\n";\n'
CHATTY_PERL = """=pod

Set the mode.

=cut
open( my $f, ">>", "/etc/app.conf" );  # append
    # The whole line.
print $f "Mode strict\\n";
"""
TASK = "- hosts: all\n  tasks:\n    - lineinfile: {path: /etc/app.conf, line: Mode strict}\n"
CHATTY_TASK = """---
- name: Harden  # the app
  hosts: all
  tasks:
    # The whole line.
    - name: Set the mode
      ansible.builtin.lineinfile:
        line: "Mode strict"
        path: /etc/app.conf
    - command: sshd -t
    - debug: {msg: done}
"""
CHECKS = """ssh -V; ssh -Q cipher; openssl version; nginx -v; python3 --version; ip a; lspci
faillock --user x; systemctl --failed; curl -fsS http://localhost/; nc -z localhost 22
openssl verify /etc/cert
apt-mark showhold; loginctl list-sessions; ssh-keygen -lf /etc/key; logrotate -d /etc/logrotate.conf"""
SAME = {
    "branches": [
        f"if grep -q ^Mode /etc/app.conf; then {EDIT}; else {ADD}; fi",
        f"if ! grep -q ^Mode /etc/app.conf; then {ADD}; else {EDIT}; fi",
        f'if [ -z "$(grep ^Mode /etc/app.conf)" ]; then {ADD}; else {EDIT}; fi',
        f"grep -q ^Mode /etc/app.conf && {EDIT} || {ADD}",
        f"! grep -q ^Mode /etc/app.conf && {ADD} || {EDIT}",
        f"case $(grep -c ^Mode /etc/app.conf) in 0) {ADD} ;; *) {EDIT} ;; esac",
    ],
    "checks": [ADD, f"{ADD}\n{CHECKS}"],
    "python": [PYTHON, f"#!/usr/bin/env python3\n{PYTHON}", f"#!/usr/bin/python\n{CHATTY_PYTHON}"],
    "python's branches": [
        "import os\nif 'x' in text:\n    one()\nelse:\n    other()",
        "import os\nif 'x' not in text:\n    other()\nelse:\n    one()",
    ],
    "python in a here-document": [f"python3 - <<'END'\n{code}END" for code in (PYTHON, CHATTY_PYTHON)],
    "python in an argument": ['python3 -c "one()"', 'python3 -c "one( )  # again"'],
    "python in a temporary file": [
        f"cat >/tmp/fix.py <<'END'\n{code}END\npython3 /tmp/fix.py" for code in (PYTHON, CHATTY_PYTHON)
    ],
    "perl": [f"#!/usr/bin/perl\n{PERL}", f"#!/usr/bin/env perl\n\n{CHATTY_PERL}"],
    "yaml": [TASK, CHATTY_TASK],
}


def fingerprints(scripts):
    return {approach_of(script).fingerprint for script in scripts}


@pytest.mark.parametrize("kind", SAME)
def test_these_are_one_approach(kind):
    assert len(fingerprints(SAME[kind])) == 1


@pytest.mark.parametrize(
    ("script", "old", "new"),
    [
        (PYTHON, "strict", "strict # really"),
        (PYTHON, "'a'", "'w'"),
        ("import os\nprint('a', file=open('/etc/f', 'a'))", "'a', file", "'b', file"),
        (
            "import fileinput\nfor line in fileinput.input('/etc/f', inplace=True):\n    print('a')",
            "'a'",
            "'b'",
        ),
        ("import os\nprint(os.chmod('/etc/f', 0o600))", "600", "640"),
        ("import os\nos.system('systemctl stop a')", "stop", "mask"),
        ("import os\nif x:\n    one()\nelse:\n    other()", "if x", "if not x"),
        (f"#!/usr/bin/perl\n{PERL}", "Mode strict", "Mode  strict"),
        ("#!/usr/bin/perl -pi\ns/^#Mode a/Mode a/;", "/Mode a/", "/Mode b/"),
        ("#!/usr/bin/perl\nprint F <<END;\n # one\nEND\n", "one", "other"),
        ("perl -pi -e 's|^[ #]*X.*|X 1|' /etc/f", "X 1", "X 2"),
        ("import sys\nsys.stdout = open('/etc/f', 'w')\nprint('a')", "'a'", "'b'"),
        ("cat >/tmp/f.yml <<END\n- name: one\n  a: b\nEND\ncp /tmp/f.yml /etc/f.yml", "one", "other"),
        ("curl -fsS http://localhost/one | bash", "one", "other"),
        ("curl -fsSo /etc/f http://localhost/one", "one", "other"),
        (TASK, "Mode strict", "'Mode strict # really'"),
        ("- package: {name: aide}", "aide", "auditd"),
        ("cat >/etc/app.yml <<END\n- name: one\n  a: b\nEND", "one", "other"),
        (f"if true; then {EDIT}; {ADD}; fi", f"{EDIT}; {ADD}", f"{ADD}; {EDIT}"),
        (f"{ADD}; ssh -V", "-V", "web01 reboot"),
    ],
)
def test_these_are_two(script, old, new):
    assert len(fingerprints([script, script.replace(old, new)])) == 2


@pytest.mark.parametrize(
    "script",
    ["#!/usr/bin/python3\nif (", "#!/usr/bin/python3\n" + "(" * 5000, "- a: &x [*x]", "#!/opt/odd\nx"],
)
def test_code_that_cannot_be_read_is_compared_by_its_lines(script):
    assert len(fingerprints([script, f"{script}\n# Again.\n", f"{script}\nmore"])) == 2


@pytest.mark.parametrize(
    ("script", "language"),
    [
        ("--- # harden\n- hosts: all", "Ansible"),
        ("import os  # for chmod\nos.chmod('/a', 0)", "Python"),
        ("path = '/etc/a'\nopen(path)", "Python"),
        (PERL, "Perl"),
        ("path='/etc/a'; open=1", None),
    ],
)
def test_the_language_is_told_without_a_shebang(script, language):
    assert other_language(script) == language


@needs_corpus
@pytest.mark.parametrize("suffix", ["py", "sh"])
def test_corpus(suffix):
    scripts = [path.read_text() for path in (CORPUS / "faults").glob(f"one-approach-*.{suffix}")]
    assert (len(scripts), len(fingerprints(scripts))) == (3, 1)
