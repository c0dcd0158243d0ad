"""A configured tailoring is used or refused, and never ignored."""

from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.scap.slicing import DataStream
from tests import nights
from tests.command import configure, spawn
from tests.scap.test_slicing import PROFILE, RULE, XCCDF, stream


def tailoring(**extends):
    """Each of its profiles allows a limit of 7, where the content's `strict` allows 3."""
    profiles = "".join(
        f'<Profile id="{PROFILE}{name}" {base and f"extends={PROFILE + base!r}"}><title>t</title>\n'
        f'<select idref="{RULE}too" selected="false"/> <select idref="{RULE}absent" selected="false"/>\n'
        '<set-value idref="xccdf_test_value_limit">7</set-value></Profile>\n'
        for name, base in extends.items()
    )
    version = '<version time="2024-01-01T00:00:00">1</version>'
    return (
        f'<Tailoring xmlns="{XCCDF}" id="xccdf_test_tailoring_t">{version}\n{profiles}</Tailoring>'.encode()
    )


def with_profiles(*names):
    more = "".join(f'<Profile id="{PROFILE}{name}"><title>t</title></Profile>' for name in names)
    return stream("/etc").replace(b"</Profile>", f"</Profile>{more}".encode())


@pytest.mark.parametrize(
    ("name", "extends", "used"),
    [
        ("strict", {"ours": "strict", "other": "lax"}, "ours"),
        (f"{PROFILE}strict", {"ours": "strict", "not_strict": "lax"}, "ours"),
        ("strict", {"site_strict": "strict"}, "site_strict"),
        ("strict", {"strict": "strict", "other": "strict"}, "strict"),
        ("ours", {"ours": "strict", "other": "strict"}, "ours"),
        ("ours", {"ours": ""}, "ours"),
        (None, {"ours": "strict"}, "ours"),
    ],
)
def test_the_one_tailored_profile_that_fits_is_used(name, extends, used):
    assert DataStream(with_profiles("lax"), tailoring(**extends)).profile_for(name) == PROFILE + used


@pytest.mark.parametrize(
    ("name", "extends"),
    [
        ("strict", {"ours": "strict", "other": "strict"}),
        ("strict", {"ours": "strict", "other": "ours"}),
        ("strict", {"ours": "lax"}),
        ("strict", {"not_strict": "lax", "ours": "strict"}),
        ("strict", {"ours": "other", "other": "ours"}),
        ("lax", {"ours": "very_lax"}),
        ("absent", {"ours": "strict"}),
        (None, {"ours": "strict", "other": "lax"}),
    ],
)
def test_otherwise_the_choices_are_named(name, extends):
    with pytest.raises(HarnessError) as caught:
        DataStream(with_profiles("lax", "very_lax"), tailoring(**extends)).profile_for(name)
    assert caught.value.code == "profile_not_tailored"
    assert all(PROFILE + choice in caught.value.message for choice in extends)


def set_up(root, scan, **extends):
    (root / "etc/settings.conf").write_text("limit 5\n")
    Path("content.xml").write_bytes(stream("/etc"))
    Path("site.xml").write_bytes(tailoring(**extends))
    configure(f"{nights.folder_target(root)}[scan]\ncontent = 'content.xml'\ntailoring = 'site.xml'\n{scan}")


def doctor_on_profile():
    findings = spawn("doctor", "--json").json["findings"]
    return next((each["status"], each["detail"]) for each in findings if each["check"] == "profile")


@pytest.mark.parametrize(
    ("root", "scan"),
    [("bookworm", "profile = 'strict'"), ("trixie", "profile = 'strict'\nslice = false"), ("bookworm", "")],
    indirect=["root"],
)
def test_every_command_scans_with_the_tailored_value(root, scan):
    set_up(root, scan, ours="strict")
    attempt = spawn("evaluate", "--scan", "--json", "--dry-run", rule="limit").json
    assert (attempt["scan"]["result"], attempt["scan"]["profile"]) == ("pass", f"{PROFILE}ours")
    assert doctor_on_profile() == ("ok", f"{PROFILE}ours")
    scanned = next(event for event in nights.run() if event.get("event") == "started")
    assert scanned["profile"] == f"{PROFILE}ours"


def test_every_command_refuses_a_choice_that_is_not_its_own(root):
    set_up(root, "profile = 'strict'", ours="strict", theirs="strict")
    for command in (["run"], ["evaluate", "--scan", "--rule", "limit"]):
        ran = spawn(*command)
        assert (ran.code, f"{PROFILE}ours, {PROFILE}theirs" in ran.err) == (2, True)
    assert doctor_on_profile()[0] == "failed"
