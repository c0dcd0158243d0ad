"""Rules about a unit's state, which only a running systemd can answer."""

from pathlib import Path

import pytest

from tests import nights
from tests.explain.content import Content
from tests.programs.rules import package, service_off, unit_property

pytestmark = pytest.mark.vm


def test_a_unit_that_a_passing_rule_needs_is_not_stopped_for_another(lab):
    content = Content()
    content.add_rule("cron_on", unit_property("cron", "ActiveState", "active")(content))
    content.add_rule("cron_off", service_off("cron", "cron")(content))
    content.add_rule("cron_installed", package("cron")(content))
    content.data_stream(Path.cwd())
    nights.configure(nights.target(lab), workers=["derive"])

    (ended,) = [event for event in nights.run() if event["event"] == "rule_ended"]
    assert ended["outcome"] == "unfixed"
    assert "the first needs cron.service to be" in ended["reason"]
    assert nights.attempts() == []


def test_derive_does_not_stop_a_unit_again_after_the_contents_script_did_harm_by_that(lab):
    content = Content()
    fix = "systemctl stop nginx.service; systemctl disable nginx.service; systemctl mask nginx.service"
    content.add_rule("nginx_off", service_off("nginx", "nginx")(content), fix=fix)
    content.data_stream(Path.cwd())
    nights.configure(nights.target(lab), workers=["vendor", "derive"])

    (declined,) = [event for event in nights.run() if event["event"] == "declined"]
    assert declined["reason"].startswith("Decide which matters more")
    assert [(each["worker"], each["mode"]) for each in nights.attempts()] == [("vendor", "health_failure")]
