"""A run that takes NOPASSWD away from itself, and then meets a fix that makes PAM refuse its password."""

import pytest

from tests import nights
from tests.command import spawn
from tests.nights import enable, switch

pytestmark = [pytest.mark.vm, pytest.mark.slow]

PASSWORD = "tr0ub4dor & 3 horses"
BREAK_PAM = "sed -i '1i auth required pam_deny.so' /etc/pam.d/sudo\n"


def test_a_run_removes_nopasswd_and_goes_on_after_a_fix_that_breaks_pam(lab, host, monkeypatch):
    assert host.apply(f"echo 'lab:{PASSWORD}' | chpasswd", 60).ok
    host.disconnect()
    asks = {"file": "/etc/sudoers.d/lab", "pattern": r"^lab ALL=\(ALL\) ALL$"}
    nights.content(
        switch("asks", **asks, fix="sed -i 's/NOPASSWD: //' /etc/sudoers.d/lab"),
        switch("breaks_pam", fix=enable("breaks_pam") + BREAK_PAM),
        switch("last"),
    )
    table = "[target]\nsudo_password_env = 'SUDO_PW'"
    nights.configure(nights.target(lab, table=table), "run.group = 1")
    monkeypatch.setenv("SUDO_PW", PASSWORD)

    events = nights.run_up_to_closing()
    assert nights.outcomes(events) == {"asks": "fixed", "breaks_pam": "unfixed", "last": "fixed"}
    assert "sudo refused the password" in spawn("history", "--rule", "breaks_pam", "--json").out
    assert not any(b"tr0ub4dor" in value for value in [*nights.stored_bytes(), str(events).encode()])
