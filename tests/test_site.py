"""Reading `site.toml`: each mistake is named, and no secret is quoted."""

from pathlib import Path

import pytest

from harness.config.answers import KEYS, Answers
from harness.config.site import load_site
from harness.errors import HarnessError

HASH = "grub.pbkdf2.sha512.10000.0123ABCD0123ABCD.4567EF894567EF89"


def read(text):
    Path("site.toml").write_bytes(text.encode())
    return load_site(Path("site.toml"), None)


def test_every_key_says_what_is_valid():
    assert set(KEYS) == set(Answers.__struct_fields__)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[answers]\nssh_alowed_groups = ['a']", "closest: ssh_allowed_groups"),
        ("[answer]\nbanner = 'a'", "banner must stand under the heading [answers]"),
        ("banner = 'a'", "banner must stand under the heading [answers]"),
        ("[[allow]]\nrule = 'a'\nreason = 'b'\nopen_ports = [22]", "under the heading [answers]"),
        ("[answers]\nssh_allowed_groups = []", "`ssh_allowed_groups` is empty"),
        ("[answers]\nssh_allowed_groups = 'a'", "answers.ssh_allowed_groups: Expected `array"),
        ("[answers]\nssh_allowed_users = ['a', '*']", "item 2 of `ssh_allowed_users` is not valid"),
        ("[answers]\nbanner = '  '", "`banner` is not valid"),
        ('[answers]\nbanner = "\\u001b[2J"', "no control characters"),
        (f"[answers]\nbanner = '{'a' * 20_000}'", "more than"),
        ("[answers]\nopen_ports = [70000]", "item 1 of `open_ports`"),
        ("[answers]\nlog_server = 'logs.test:0'", "`log_server` is not valid"),
        ("[answers]\ntime_service = 'chronyd'", "closest: chrony"),
        ("[answers]\nlog_client_key = '/a'\nlog_client_key_env = 'A'", "only one of"),
        ("[answers]\nlog_client_key = '/a'", "and its key together"),
        ("[values]\nlimit = [1]", "values.limit must be text"),
        ('[values]\nlimit = "\\u0000"', "values.limit has a control character"),
    ],
)
def test_a_mistake_is_named(text, named):
    with pytest.raises(HarnessError) as caught:
        read(text)
    assert named in caught.value.message


@pytest.mark.parametrize("key", sorted(set(KEYS) - {"banner"}))
@pytest.mark.parametrize(
    "hostile", ["a;reboot", "$(reboot)", "`reboot`", "a'b", 'a"b', "a\nb", "a\n", "-a", "a#b"]
)
def test_only_a_banner_may_look_like_shell(key, hostile):
    with pytest.raises(ValueError, match="is not valid"):
        Answers(**{key: (hostile,) if KEYS[key].is_list else hostile})


@pytest.mark.parametrize("key", ["boot_password_hash", "boot_password_hash_env"])
def test_a_secret_in_the_file_is_refused_and_not_quoted(key):
    with pytest.raises(HarnessError, match="boot_password_hash_env") as caught:
        read(f"[answers]\n{key} = '{HASH}'")
    assert "0123ABCD" not in caught.value.message


@pytest.mark.parametrize(("value", "problem"), [("", "is not set"), ("hunter2", "holds something else")])
def test_a_variable_must_hold_its_kind_of_secret(monkeypatch, value, problem):
    answers = Answers(boot_password_hash_env="BOOT")
    monkeypatch.setenv("BOOT", value)
    with pytest.raises(HarnessError, match=f"names BOOT, which {problem}"):
        answers.require_secrets()
    monkeypatch.setenv("BOOT", f"{HASH}\n")
    answers.require_secrets()
    assert answers.secrets() == {"BOOT": HASH}


def test_a_file_from_windows_and_ports_as_people_type_them():
    text = '\ufeff[answers]\r\nbanner = """\r\na\r\nb"""\r\nopen_ports = [22, "22", "080/TCP", "53/udp"]\r\n'
    answers = read(text).answers
    assert (answers.banner, answers.ports) == ("a\nb", {"22/tcp", "80/tcp", "53/udp"})
