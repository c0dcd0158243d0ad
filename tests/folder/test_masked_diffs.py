"""What a run records and prints of a fix that has a secret, and that changes a line of PAM's."""

from tests import nights
from tests.command import spawn

FIX = """
sed -i 's/^password.*pam_deny.so/& debug/' /etc/pam.d/common-password
echo 'db_password = Hidden1conf' >/etc/app.conf
"""


def test_the_secret_goes_and_the_pam_line_stays(root):
    nights.content(nights.switch("app_on", fix=FIX + nights.enable("app_on")))
    nights.configure(nights.folder_target(root))
    events = nights.run()
    diffs = {change["path"]: change["diff"] for change in nights.attempts()[0]["changes"]}
    shown = spawn("report", "changes").out
    for text in (diffs["/etc/pam.d/common-password"], shown):
        assert "-password requisite pam_deny.so" in " ".join(text.split())
    assert "db_password = [masked]" in diffs["/etc/app.conf"]
    assert "Hidden" not in f"{events}{nights.attempts()}{shown}"
