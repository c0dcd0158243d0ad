import msgspec
import pytest

from harness.config.target import CheckSettings, CommandSnapshotSettings, LibvirtSettings, TargetSettings


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({}, "exactly one"),
        ({"command": "true", "unit": "nginx"}, "exactly one"),
        ({"command": "  "}, "checks nothing"),
        ({"unit": ""}, "checks nothing"),
        ({"url": "file:///etc/hostname"}, "must start with http"),
        ({"command": "true", "retries": -1}, "retries"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(table, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        msgspec.convert(table, CheckSettings)


@pytest.mark.parametrize("key", ["host", "user"])
@pytest.mark.parametrize("value", ["-v", "two words", "line\nbreak", ""])
def test_a_host_or_user_is_one_word_and_no_option(key, value):
    with pytest.raises(msgspec.ValidationError, match=key):
        msgspec.convert({key: value}, TargetSettings)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        ({"kind": "libvirt", "domain": "web01"}, LibvirtSettings),
        ({"kind": "command", "save": "s", "restore": ["r"], "delete": "d"}, CommandSnapshotSettings),
    ],
)
def test_kind_picks_the_snapshot_back_end(table, kind):
    assert isinstance(msgspec.convert({"snapshots": table}, TargetSettings).snapshots, kind)


def test_a_key_of_another_back_end_is_refused():
    with pytest.raises(msgspec.ValidationError, match="socket"):
        msgspec.convert({"snapshots": {"kind": "libvirt", "domain": "a", "socket": "b"}}, TargetSettings)
