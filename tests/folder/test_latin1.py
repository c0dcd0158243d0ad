"""Files with bytes that are not UTF-8: derived edits keep them, and explanations name them."""

import re
from pathlib import Path

import pytest

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.explain import explain
from harness.fixes.derive import derive
from harness.programs import file_modes, pam
from harness.programs.edits import Edit, command, script_of
from harness.target.target import open_target
from tests import nights
from tests.explain.content import Content, field, number, tag
from tests.folder.test_isolation import opened
from tests.samples import ROOT

FILE = "/etc/own.conf"


def after(root, path, data, script):
    """The file once the script has run twice in a UTF-8 locale."""
    Path(f"{root}{path}").write_bytes(data)
    with opened(root) as host:
        for _ in range(2):
            done = host.apply(f"#!/bin/bash\nexport LC_ALL=C.UTF-8\nupdate-grub() {{ :; }}\n{script}", 60)
            assert done.ok, done.output
        return host.connection.shell(f"cat {path}").stdout


@pytest.mark.parametrize(
    ("call", "old", "new"),
    [
        (("replace_lines", "^a ", "a 2", FILE), b"a 1 # caf\xe9 noir\n", b"# caf\xe9 noir\na 2\n"),
        (("replace_lines", "^a ", "a 2", FILE), b"a caf\xe9s\n# \xff\n", b"a 2\n# \xff\n"),
        (("replace_lines", "^a ", "a 2", FILE), b"a x#y # one # two\n", b"# one # two\na 2\n"),
        (("set_argument", "^a ", "b=2", FILE), b"a c # caf\xe9 noir\n", b"a c b=2 # caf\xe9 noir\n"),
        (("keep_first", "^a .*z", FILE), b"a \xe9 z\na \xe8 z\n", b"a \xe9 z\n# a \xe8 z\n"),
        (("add_above", "^b .*z", FILE, "a"), b"b \xe9 z\n", b"a\nb \xe9 z\n"),
        (("add_to_section", FILE, "[s]", "a"), b"#\xe9\n[s]\n[t] #\xe9\n", b"#\xe9\n[s]\na\n[t] #\xe9\n"),
        (
            ("add_above_deny", FILE, "auth x authfail"),
            b"auth [success=1] u # \xe9\nauth requisite pam_deny.so # \xe9\n",
            b"auth [success=2] u # \xe9\nauth x authfail\nauth requisite pam_deny.so # \xe9\n",
        ),
    ],
)
def test_an_edit_keeps_every_other_byte(root, call, old, new):
    once = f"[ -e /etc/done ] || {command(*call)}; touch /etc/done"
    assert (
        after(root, FILE, old, script_of([Edit("Edit it.", (once,), functions=pam.SHELL_FUNCTIONS)])) == new
    )


@pytest.mark.parametrize(
    ("path", "pattern", "old", "new"),
    [
        ("/etc/login.defs", r"^UMASK\s+(027)$", "UMASK 022 # café noir\n", "# café noir\nUMASK 027\n"),
        (
            "/etc/default/grub",
            r'^GRUB_CMDLINE_LINUX="(?:.*\s)?audit=1(?:\s.*)?"',
            'GRUB_CMDLINE_LINUX="os=café" # thé\n',
            'GRUB_CMDLINE_LINUX="os=café audit=1" # thé\n',
        ),
    ],
)
def test_a_derived_script_does_the_same_to_a_latin_1_file(root, path, pattern, old, new):
    content = Content()
    scan = content.scan(content.line_test(path, pattern), {path: old})
    script = derive(scan.results, scan.rule)[0].script
    assert after(root, path, old.encode("latin-1"), script) == new.encode("latin-1")


def test_no_call_of_sed_or_grep_depends_on_the_locale():
    shared = (ROOT / "harness/programs/edits.sh").read_text()
    functions = "\n".join([shared, *pam.SHELL_FUNCTIONS, *file_modes.SHELL_FUNCTIONS])
    calls = re.findall(r"^(?!#).*(?<!LC_ALL=C )\b(?:sed|grep) .*", functions, re.M)
    for file in (ROOT / "harness/programs").glob("*.py"):
        calls += re.findall(
            r"""(?<!LC_ALL=C \{)(?:command|if_booted)\(["'](?:sed|grep)\b.*""", file.read_text()
        )
    assert calls == []


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_the_file_that_made_the_scanner_give_error_is_named_with_the_cause(root):
    odd = {"latin": b"# caf\xe9\n", "stray": b"# \x80\n", "never": b"# \xff\n", "cut": b"# \xc3"}
    nights.content(*map(nights.switch, odd))
    for name, data in odd.items():
        (root / f"etc/{name}.conf").write_bytes(b"enabled yes\n" + data)
    scan = ScanSettings(content=Path("content.xml"))
    with open_target(TargetSettings(root=root), HealthSettings(), scan) as target:
        results = target.scanner.scan()
    for name in odd:
        rule = results.find(name)
        assert rule.result == "error"
        assert f"A byte in /etc/{name}.conf is not UTF-8" in explain(results, rule).text
        assert f"/etc/{name}.conf that are not UTF-8" in derive(results, rule)[0].needs_person


@pytest.mark.parametrize("counted", [False, True])
def test_among_several_files_it_is_the_one_with_the_byte(tmp_path, counted):
    (tmp_path / "own.d").mkdir()
    (tmp_path / "own.d/good.conf").write_text("limit 3\n")
    (tmp_path / "own.d/bad.conf").write_bytes(b"# caf\xe9\n")
    content = Content()
    lines = content.lines(rf"^{tmp_path}/own\.d/.*\.conf$", r"^limit (\d+)$")
    test = content.test("textfilecontent54", lines, number("subexpression", 3))
    if counted:
        count = content.computed(
            tag("count", tag("object_component", object_ref=lines, item_field="text")), "int"
        )
        test = content.test(
            "variable", content.object("variable", field("var_ref", count)), number("value", 1)
        )
    assert "own.d/bad.conf is not UTF-8" in content.scan(test).explained().text
