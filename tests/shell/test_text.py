import logging

import pytest

from harness.shell import approach_of, changes_of, syntax_error, text_digest


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("echo a >> f", "#!/bin/bash\n# Again.\n\n  echo  a>>f  # it's short\r\n"),
        ("a; b", "a\nb;\n"),
        ("a -x && b", "a \\\n  -x &&\n  b"),
        ("if a; then b; fi", "if a\nthen\n\tb\nfi"),
        ("f() { a; }", "f ()\n{\n  a\n}"),
    ],
)
def test_comments_and_layout_leave_the_text_the_same(one, other):
    assert text_digest(one) == text_digest(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("rm f", "sudo rm f"),
        ("rm f", "#!/bin/sh\nrm f"),
        ("#!/bin/bash\nrm f", "#!/bin/bash -e\nrm f"),
        ("#!/usr/bin/python2\nf()", "#!/usr/bin/python3\nf()"),
        ("a; b", "a && b"),
        ("a; b", "a b"),
        ("echo then\nb", "echo then b"),
        ("echo 2>f", "echo 2 >f"),
        ("echo 'a b'", "echo 'a  b'"),
        ("echo '$a'", 'echo "$a"'),
        ("echo a#1", "echo a#2"),
        ("echo a$(b)", "echo a $(b)"),
        ("A= b", "A=b"),
        ("cat <<E\n# 1\nE", "cat <<E\n# 2\nE"),
        ("cat <<E\n$a\nE", "cat <<'E'\n$a\nE"),
        ("grep -q a f || rm f", "grep -q b f || rm f"),
        ("echo 'a", "echo 'b"),
    ],
)
def test_anything_else_makes_another_text(one, other):
    assert text_digest(one) != text_digest(other)


@pytest.mark.parametrize("script", ["if true; then", "echo 'a", "a &&& b", "[[ a b ]]", "fi\x1b[2J )"])
def test_a_syntax_error_is_one_printable_line(script):
    error = syntax_error(script)
    assert error.startswith("line ")
    assert error.isprintable()


@pytest.mark.parametrize(
    "script",
    [
        "",
        "cat <<E > f; a\nb\nE",
        "shopt -s extglob\nrm !(a)",
        "#!/usr/bin/python3\nprint('a')",
        "- name: it's",
    ],
)
def test_valid_shell_and_other_languages_have_no_syntax_error(script):
    assert syntax_error(script) is None


def test_checking_the_syntax_runs_nothing(tmp_path):
    assert syntax_error("set +n\ntouch a; echo $(touch b) > c") is None
    assert list(tmp_path.iterdir()) == []


def test_without_bash_the_grammar_decides(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert syntax_error("if a; then b; fi") is None
    assert syntax_error("if a; then b") == "not readable as a shell script"


@pytest.mark.parametrize("read", [approach_of, changes_of, text_digest])
def test_giving_up_on_a_script_is_logged_without_its_text(read, caplog):
    with caplog.at_level(logging.DEBUG, logger="harness"):
        read("echo 'hunter2222")
    assert "a quote is not closed" in caplog.text
    assert "hunter2222" not in caplog.text
