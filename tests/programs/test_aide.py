"""AIDE's database and timer are derived, and the real programs take them."""

from pathlib import Path

import pytest

from tests import nights, roots
from tests.explain.content import Content, all_of, field

pytestmark = pytest.mark.parametrize("root", ["trixie"], indirect=True)

DATABASE = "/var/lib/aide/aide.db"
CONFIG = f"database_in=file:{DATABASE}\ndatabase_out=file:{DATABASE}.new\n/etc/ssh p+sha256\n"


def set_up(root):
    content = Content()
    content.add_rule("database", content.file_test(DATABASE))
    tests = []
    for unit in ("aide-daily.service", "aide-daily.timer"):
        state = content.object("systemdunitproperty", field("unit", unit), field("property", "UnitFileState"))
        tests.append(content.test("systemdunitproperty", state, field("value", "enabled")))
    content.add_rule("timer", all_of(*tests))
    Path("content.xml").write_bytes(content.data_stream(Path.cwd()).read_bytes())
    nights.configure(nights.folder_target(root), workers=("derive",))


def test_the_services_command_checks_the_host_against_the_new_database(root):
    set_up(root)
    for folder in ("etc/aide", "var/lib/aide"):
        (root / folder).mkdir(exist_ok=True)
    (root / "etc/aide/aide.conf").write_text(CONFIG)
    nights.run()
    assert [attempt["verdict"] for attempt in nights.attempts()] == ["ACCEPT", "ACCEPT"]
    check = "$(sed -n 's/^ExecStart=//p' /etc/systemd/system/aide-daily.service)"
    roots.run_isolated(root, f"systemctl is-enabled aide-daily.timer && {check}", check=True)
    assert "/etc/ssh/new" in roots.run_isolated(root, f"touch /etc/ssh/new; {check}").stdout


def test_without_a_configuration_nothing_is_kept(root):
    set_up(root)
    nights.run()
    assert {attempt["fix"]["output"].strip() for attempt in nights.attempts()} == {
        "AIDE has no configuration. On Debian, install aide-common."
    }
