"""What a fix really did, as it is recorded and shown."""

import hashlib
import subprocess
from pathlib import Path

from tests import nights
from tests.command import spawn
from tests.nights import enable, switch

HASH = "$6$salt$0123456789abcdefABCDEF0123456789abcdefABCDEF"
KEY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"


def by_name(attempt):
    return {change["path"] or change["name"]: change for change in attempt["changes"]}


def test_each_kind_of_change_is_recorded_whether_it_is_kept_or_not(root):
    (root / "etc/app.conf").write_text("a\nb\n")
    does_much = f"""
        sed -i s/b/c/ /etc/app.conf; chmod 600 /etc/issue; chown bin:adm /etc/issue.net; rm /etc/host.conf
        ln -s app.conf /etc/link; head -c 9 /dev/zero >/srv/binary; touch /etc/passwd; chmod 644 /etc/group
        if false; then authselect select sssd; fi
        {nights.INSTALL_GATE}"""
    nights.content(switch("first", fix=None))
    nights.configure(nights.folder_target(root))
    nights.scripts("first", does_much, enable("first"))
    nights.run()

    reverted, kept = nights.attempts("first")
    changes = by_name(reverted)
    assert {name: change["kind"] for name, change in changes.items()} == {
        **dict.fromkeys(("/etc/app.conf", "/etc/issue", "/etc/issue.net"), "modified"),
        **dict.fromkeys(("/etc/link", "/srv/binary", "gate", "/etc/gate"), "created"),
        "/etc/host.conf": "deleted",
    }
    assert changes["/etc/app.conf"]["diff"] == "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
    assert [changes["/etc/issue"][side]["mode"] for side in ("before", "after")] == ["0644", "0600"]
    assert (changes["/etc/issue.net"]["after"]["owner"], changes["/etc/issue.net"]["after"]["group"]) == (
        "bin",
        "adm",
    )
    assert changes["/etc/link"]["after"]["link"] == "app.conf"
    assert changes["/srv/binary"]["after"]["sha256"] == hashlib.sha256(bytes(9)).hexdigest()
    assert reverted["approach"]["summary"].startswith("installs gate; edits /etc/app.conf")
    assert "authselect" not in reverted["approach"]["summary"]

    assert by_name(kept)["/etc/first.conf"]["diff"] == "@@ -0,0 +1 @@\n+enabled yes\n"
    report = spawn("report", "changes").out
    assert ("+enabled yes" in report, "app.conf" in report) == (True, False)
    assert "app.conf" in spawn("report", "changes", "--reverted", format="markdown").out
    (target,) = spawn("report", "changes", "--json").json["targets"]
    assert [fix["changes"] for fix in target["fixes"]] == [kept["changes"]]
    assert "+enabled yes" in spawn("report", "html", out="-").out


def test_a_fix_in_another_language_gets_its_near_miss(root):
    nights.content(switch("first", fix=None))
    nights.configure(nights.folder_target(root))
    nights.scripts("first", "#!/usr/bin/perl\nopen F, '>/etc/other.conf'; print F qq(enabled yes\\n);")
    nights.run()
    (attempt,) = nights.attempts("first")
    assert "wrote `enabled yes` to /etc/other.conf" in attempt["explanation"]["text"]
    assert attempt["approach"]["summary"] == "writes /etc/other.conf"


def test_no_secret_leaves_the_history_and_no_hash_or_key_enters_it(root):
    subprocess.run(["chroot", root, "usermod", "--password", HASH, "bin"], check=True)
    (root / "etc/app.conf").write_text("db_password = hunter2hunter2\n")
    (root / "etc/app.pem").write_text(f"-----BEGIN PRIVATE KEY-----\n{KEY}\n")
    fix = "chage -M 90 bin; echo port = 1 >>/etc/app.conf; echo >>/etc/app.pem\n" + enable("first")
    nights.content(switch("first", fix=fix))
    nights.configure(nights.folder_target(root))
    nights.run()

    changes = by_name(nights.attempts("first")[0])
    assert (changes["/etc/shadow"]["diff"], changes["/etc/shadow"]["omitted"]) == (
        None,
        "its contents are secret",
    )
    assert "db_password = [masked]\n+port = 1" in changes["/etc/app.conf"]["diff"]
    commands = (["history", "--json"], ["report", "changes"], ["report", "html", "--out", "-"])
    shown = "".join(spawn(*command).out for command in commands)
    assert [secret for secret in (HASH, KEY, "hunter2", "bin:{") if secret in shown] == []
    kept = "".join(
        str(file.before and file.before.data) + str(file.after and file.after.data)
        for file in nights.delta("first").files
    )
    assert ("bin:{sha256" in kept, HASH in kept, KEY in kept) == (True, False, False)


def test_a_flood_of_changes_is_cut_short_and_says_so(root):
    fix = "mkdir /srv/many; touch /srv/many/{1..400}; seq 50000 >/etc/long\n" + enable("first")
    nights.content(switch("first", fix=fix))
    nights.configure(nights.folder_target(root))
    nights.run()
    (attempt,) = nights.attempts("first")
    assert (len(attempt["changes"]), attempt["changes_omitted"]) == (300, 103)
    long = by_name(attempt)["/etc/long"]
    assert (len(long["diff"]) <= 16_000, long["omitted"]) == (True, "the diff is cut short")


def test_evaluate_compares_with_a_mark_or_with_the_last_accept(root):
    nights.content(switch("first"), switch("second"), switch("third"))
    nights.configure(nights.folder_target(root))

    def changed_by_fixing(name):
        Path(root, f"etc/{name}.conf").write_text("enabled yes\n")
        attempt = spawn("evaluate", "--scan", "--json", rule=name).json
        return attempt["changes"] and list(by_name(attempt))

    assert changed_by_fixing("first") is None
    assert changed_by_fixing("second") == ["/etc/second.conf"]
    (root / "etc/not-the-fixs").touch()
    assert spawn("mark").code == 0
    assert changed_by_fixing("third") == ["/etc/third.conf"]
    assert spawn("undo", rule="third").code == 0
    assert not (root / "etc/third.conf").exists()
