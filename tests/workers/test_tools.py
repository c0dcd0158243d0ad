import json
import os
from pathlib import Path

import pytest

from harness.core.brief import CheckHealth, FileLine, FileName, JudgeLine, ReadFile, ReadJournal
from harness.core.text import to_json
from harness.explain.line_judge import judge_line
from harness.workers.tools import Tools
from tests.explain.content import Content, number
from tests.samples import RULE
from tests.workers.doubles import LocalHost, situation

PEM = "-----BEGIN PRIVATE KEY-----\n" + "short1\n" * 30 + "-----END PRIVATE KEY-----\n"


def use(request, rule=RULE):
    return Tools(LocalHost()).use(request, situation(rule))


def read(name, text=None, **more):
    if text is not None:
        Path(name).write_text(text)
    return use(ReadFile(f"{Path.cwd()}/{name}", **more))


def test_a_file_comes_ten_lines_at_a_time():
    first = read("a.conf", "".join(f"key{number} on\n" for number in range(1, 26))).result
    assert (len(first.items), first.total, first.pages) == (10, 25, 3)
    assert read("a.conf", page=3).result.items[0] == FileLine(21, "key21 on")
    assert read("a.conf", page=4).result.items == ()
    assert read("a.conf", contains="KEY25").result.items == (FileLine(25, "key25 on"),)


def test_a_folder_is_listed():
    Path("etc/sub").mkdir(parents=True)
    Path("etc/two\nlines").touch()
    assert read("etc").result.items == (FileName("sub/"), FileName("two?lines"))


def test_secrets_are_masked_on_every_page_and_cannot_be_searched_for():
    read("a.conf", f"root:$6$salt$hashhashhash:1:0:9:::\npassword = hunter2222\n{PEM}")
    written = "".join(to_json(read("a.conf", page=page)) for page in (1, 2, 3, 4))
    assert "root:$6$[masked]" in written
    for secret in ("hashhash", "hunter2222", "short1"):
        assert secret not in written
        assert read("a.conf", contains=secret).result.total == 0


def test_a_file_that_is_nothing_but_a_secret_is_refused_behind_a_link_too():
    Path("link").symlink_to("api-token")
    assert "secret" in read("api-token", "abc").error
    assert "secret" in read("link").error


@pytest.mark.parametrize(
    "name", ["a; touch made", "$(touch made)", "`touch made`", "a of=made", "' > made '", "*"]
)
def test_a_path_is_only_ever_a_path(name):
    assert "does not exist" in read(name).error
    assert read(name, "text\n").result.items == (FileLine(1, "text"),)
    assert [path.name for path in Path().iterdir()] == [name]


def test_what_is_no_modest_text_file_is_an_error_for_the_worker():
    os.mkfifo("pipe")
    assert "not a regular file" in read("pipe").error
    assert "not text" in read("binary", "\0\1").error
    assert "larger than" in read("large", "a\n" * 200_000).error
    assert "absolute" in use(ReadFile("-rf")).error
    assert "printable" in use(ReadFile("/a\0b")).error


def test_the_journal_is_read_newest_first_and_can_be_narrowed():
    assert [entry.source for entry in use(ReadJournal()).result.items][::3] == ["systemd", "sshd"]
    assert [entry.source for entry in use(ReadJournal(contains="SSHD")).result.items] == ["sshd"]
    assert use(ReadJournal(priority=0)).result.total == 0


def test_the_journal_is_searched_to_the_end_of_a_long_entry_but_not_for_secrets(monkeypatch):
    message = "padding " * 60 + "needle password=hunter2222"
    entry = json.dumps({"MESSAGE": message, "PRIORITY": "3", "__REALTIME_TIMESTAMP": "1700000000000000"})
    monkeypatch.setattr(LocalHost, "journal_since", lambda *_: entry.encode())
    assert use(ReadJournal(contains="needle")).result.total == 1
    assert use(ReadJournal(contains="hunter2")).result.total == 0


def test_health_is_told_check_by_check():
    login, database = use(CheckHealth()).result.items
    assert (login.ok, database.ok, database.detail) == (True, False, "password=[masked] refused")


@pytest.mark.parametrize(
    ("line", "path", "satisfied", "why"),
    [
        ("PermitRootLogin no", "/etc/ssh/sshd_config", True, "accepted"),
        ("PermitRootLogin no", "/etc/ssh/sshd_config.d/a.conf", False, "does not read that file"),
        ("PermitRootLogin=no", "", False, "`=` where whitespace is needed"),
        ('PermitRootLogin "no"', "", False, '`"no"` is not accepted'),
        pytest.param("a" * 5000, "", None, "too long", id="long"),
    ],
)
def test_the_judge_says_why(line, path, satisfied, why):
    (ruling,) = use(JudgeLine(line, path)).result.items
    assert ruling.satisfied is satisfied
    assert why in ruling.why


def test_the_judge_has_nothing_to_say_of_a_files_mode():
    assert "line of text" in use(JudgeLine("a"), "crontab_private").error


@pytest.mark.parametrize("exists", ["at_least_one_exists", "none_exist"])
@pytest.mark.parametrize("line", ["tries = 3", "tries=4", "tries = 5", "# tries = 3", "Tries = 3"])
def test_the_judge_agrees_with_oscap(line, exists):
    def scan(text):
        content = Content()
        states = [] if exists == "none_exist" else [number("subexpression", "4", "less than or equal")]
        test = content.line_test("/etc/a.conf", r"^tries\s*=\s*(\d+)$", *states, exists=exists)
        return content.scan(test, {"/etc/a.conf": f"{text}\n"})

    failing = scan("tries = 9")
    (ruling,) = judge_line(failing.results, failing.rule, JudgeLine(line))
    assert ruling.satisfied is scan(line).rule.result.passing
