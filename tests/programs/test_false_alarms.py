"""A right setting is never `unmet`, and its wrong twin still is. The content is our own."""

import time

import pytest

from harness.config.answers import Answers
from harness.oval.before_boot import without_running_state
from harness.programs.reader import HostReader
from harness.target import probes
from tests.explain.content import Content, all_of, any_of, bits, field, matching, number
from tests.programs.running import RunningFolder

on_debian_13 = pytest.mark.parametrize("root", ["trixie"], indirect=True)


def line(path, pattern, value=None, **options):
    state = [] if value is None else [field("subexpression", value)]
    return lambda content: content.line_test(path, pattern, *state, **options)


def writing(files):
    return "".join(
        f"mkdir -p $(dirname {path}); cat >{path} <<'END'\n{text.rstrip()}\nEND\n"
        for path, text in files.items()
    )


def judged(connection, check, files):
    """What the programs say of a rule that passes on these files."""
    content = Content()
    results = content.scan(check(content), files).results
    if not connection.boots:
        results = without_running_state(results, probes.unit_files(connection))
    rule = results.find("subject")
    assert rule.result in ("pass", "notchecked")
    return probes.effective(HostReader(connection), results, [rule], Answers())[rule.rule]


@pytest.fixture
def in_folder(after):
    def ask(check, files, script=""):
        return judged(after(writing(files) + script).host.connection, check, files)

    return ask


@pytest.fixture
def running(root):
    return RunningFolder(root)


def on_host(host, check, files, script=""):
    assert host.shell(f"set -e; umask 022; {writing(files)}{script}").ok
    return judged(host, check, files)


# GRUB

MENU, DEFAULTS, GRUBENV = "/boot/grub2/grub.cfg", "/etc/default/grub", "/boot/grub2/grubenv"
RESCUE, OLD, NEW = (f"/boot/loader/entries/ab-{name}.conf" for name in ("0-rescue", "5.9-1", "5.14-1"))
READS_ENTRIES = 'load_env\nset default="${saved_entry}"\nset tuned_params=""\nblscfg'
IN_AN_ENTRY = line(r"^/boot/loader/entries/.*\.conf$", r"^options .*\baudit=(\d)", "1", check="at least one")
IN_DEFAULTS = line(DEFAULTS, r'^GRUB_CMDLINE_LINUX=".*\baudit=(\d).*"$', "1")
AUDITS = 'GRUB_CMDLINE_LINUX="audit=1"'


def entry(options, title="Linux"):
    return f"title {title}\nlinux /vmlinuz\ninitrd /initramfs.img\noptions root=/dev/vda1 {options}"


@pytest.mark.parametrize(
    ("files", "status", "source"),
    [
        ({NEW: entry("audit=1")}, "met", NEW),
        ({NEW: entry("audit=1 $tuned_params")}, "met", NEW),
        ({RESCUE: entry(""), OLD: entry(""), NEW: entry("audit=1")}, "met", NEW),
        ({RESCUE: entry("audit=1"), OLD: entry("audit=1"), NEW: entry("")}, "unmet", NEW),
        ({OLD: entry("audit=1"), NEW: entry(""), GRUBENV: "saved_entry=ab-5.9-1"}, "met", OLD),
        ({OLD: entry("", "Old"), NEW: entry("audit=1"), GRUBENV: "saved_entry=Old"}, "unmet", OLD),
        ({OLD: entry(""), NEW: entry("audit=1"), GRUBENV: "saved_entry=1"}, "unmet", OLD),
        ({NEW: entry("audit=1 $tuned_params"), GRUBENV: "tuned_params=audit=0"}, "unmet", NEW),
        ({NEW: entry("audit=1"), MENU: "linux /vmlinuz ro"}, "unmet", MENU),
        ({NEW: entry("audit=1 $kernelopts")}, "unknown", None),
    ],
)
def test_the_options_of_the_default_boot_entry_count(in_folder, files, status, source):
    effective = in_folder(IN_AN_ENTRY, {MENU: READS_ENTRIES, **files})
    assert (effective.status, effective.source) == (status, source)


@pytest.mark.parametrize(("options", "status"), [("$kernelopts", "met"), ("$kernelopts audit=0", "unmet")])
def test_an_entry_takes_kernelopts_from_grubenv(in_folder, options, status):
    def check(content):
        refers = line(NEW, r"^options .*\$kernelopts")
        return all_of(refers(content), line(GRUBENV, r"^kernelopts=.*\baudit=(\d)", "1")(content))

    files = {MENU: READS_ENTRIES, NEW: entry(options), GRUBENV: "kernelopts=ro audit=1"}
    assert in_folder(check, files).status == status


@pytest.mark.parametrize(
    "other",
    [
        "GRUB_DISTRIBUTOR=`( . /etc/os-release && echo ${NAME} )`",
        "GRUB_DISTRIBUTOR=`lsb_release -i -s 2> /dev/null || echo Debian`",
        """GRUB_DISTRIBUTOR="$(sed 's, release .*$,,g' "/etc/system-release")\"""",
        "GRUB_DISTRIBUTOR=$( (. /etc/os-release; echo $NAME) ) # The name.",
        'GRUB_CMDLINE_LINUX_DEFAULT="${GRUB_CMDLINE_LINUX_DEFAULT:+$GRUB_CMDLINE_LINUX_DEFAULT }\\$tuned"',
    ],
)
def test_a_command_in_another_of_grubs_defaults_is_no_obstacle(in_folder, other):
    files = {DEFAULTS: f"{other}\n{AUDITS}"}
    assert in_folder(IN_DEFAULTS, files).status == "met"
    files["/etc/default/grub.d/site.cfg"] = 'GRUB_CMDLINE_LINUX="quiet"'
    assert in_folder(IN_DEFAULTS, files).status == "unmet"


def test_a_command_line_that_a_command_works_out_is_unknown(in_folder):
    files = {DEFAULTS: f"MORE=`cat /etc/more`\n{AUDITS}\nGRUB_CMDLINE_LINUX_DEFAULT=$MORE"}
    assert in_folder(IN_DEFAULTS, files).status == "unknown"


def test_only_debians_grub_reads_drop_ins(in_folder):
    files = {DEFAULTS: AUDITS, "/etc/default/grub.d/site.cfg": 'GRUB_CMDLINE_LINUX=""'}
    upstream = "cd /usr/sbin; sed /default.grub.d/d grub-mkconfig >grub2-mkconfig; chmod +x grub2-mkconfig"
    assert in_folder(IN_DEFAULTS, files, f"{upstream}; rm grub-mkconfig").status == "met"


def test_a_test_may_want_two_lines_of_the_menu(in_folder):
    lines = 'set superusers="boot"\nexport superusers'
    check = line(MENU, r'^set superusers="(\w+)"\nexport superusers$', "boot")
    assert in_folder(check, {MENU: lines, "/etc/grub.d/01_users": lines}).status == "met"
    assert in_folder(check, {MENU: lines}, "rm grub.d/01_users").status == "unmet"


@on_debian_13
def test_the_running_kernel_counts_only_if_it_booted_with_these_files(running):
    files = {MENU: "linux /vmlinuz audit=1", DEFAULTS: AUDITS}
    running.boot("quiet")
    assert on_host(running, IN_DEFAULTS, files).when == "now"
    # The clock was set forward after a restore, so that the kernel's boot time is later than the fix.
    running.program("systemctl", "echo 'Sat 2000-01-01 00:00:00 UTC'")
    assert on_host(running, IN_DEFAULTS, files).status == "met"
    # A file that is put in place may keep its old time.
    running.program("systemctl", "")
    running.boot("quiet", at=int(time.time()) - 60)
    assert on_host(running, IN_DEFAULTS, files, f"touch -d 2000-01-01 {MENU}").status == "met"


# Audit rules

RULES = "/etc/audit/rules.d/site.rules"
WRITES = (
    "open,bind,truncate,ftruncate,rename,mkdir,rmdir,creat,link,unlink,symlink,chmod,fchmod,chown,fchown,"
    "lchown,mknod,acct,swapon,quotactl,setxattr,lsetxattr,fsetxattr,removexattr,lremovexattr,fremovexattr,"
    "openat,mkdirat,mknodat,fchownat,unlinkat,renameat,linkat,symlinkat,fchmodat,fallocate,renameat2,openat2"
)
EXIT = "-a always,exit -F arch=b64"
PASSWD = "-F path=/etc/passwd -F perm=wa"
WATCH = "-w /etc/passwd -p wa"


@on_debian_13
@pytest.mark.parametrize(
    ("written", "listed", "status"),
    [
        (f"{EXIT} {PASSWD}", f"{EXIT} -S {WRITES} {PASSWD}", "met"),
        (f"{EXIT} {PASSWD}", f"{EXIT} -S all {PASSWD}", "met"),
        (f"{EXIT} {PASSWD}", f"{EXIT} -S openat {PASSWD}", "unmet"),
        (f"{EXIT} {PASSWD}", "No rules", "unmet"),
        (f"{EXIT} -F path=/bin/su -F perm=x", f"{EXIT} -S execve -F path=/bin/su -F perm=x", "met"),
        ("-a always,exit -F arch=x86_64 -S open -F exit=-13", f"{EXIT} -S open -F exit=-EACCES", "met"),
        (f"{EXIT} -S execve -F euid=root", f"{EXIT} -S execve -F euid=0", "met"),
        (f"{EXIT} -S execve -C euid!=uid", "No rules", "unmet"),
    ],
)
def test_a_loaded_audit_rule_is_known_as_auditctl_lists_it(running, written, listed, status):
    running.program("auditctl", f"echo '{listed}'")
    running.boot()
    assert on_host(running, line(RULES, f"^{written}$"), {RULES: written}).status == status


@pytest.mark.parametrize(
    ("pattern", "text", "status"),
    [
        (WATCH, f"-w /etc/group -pwa -kidentity\n{WATCH}", "met"),
        (WATCH, f"-w /etc/group -p wa # Groups\n{WATCH}", "unmet"),
        (f"{EXIT} -S chmod", f"{EXIT} -S chmod -F auid>=1000", "met"),
        (f"-A{EXIT[2:]} -S chmod", f"-a never,exit -S all\n-A{EXIT[2:]} -S chmod", "met"),
        ("-f 2", "-w /etc/group -p z\n-f 2", "met"),
        ("-e 2", "-e 2\n-w /etc/group -p z", "unmet"),
    ],
)
def test_audit_rules_are_read_as_augenrules_and_auditctl_do(in_folder, pattern, text, status):
    assert in_folder(line(RULES, f"^{pattern}"), {RULES: text}).status == status


# login.defs and PAM

LOGIN_DEFS = "/etc/login.defs"


def in_login_defs(key, value):
    return line(LOGIN_DEFS, rf"^{key} (\w+)", value, check="at least one")


NO_USER_GROUPS = "sed -i 's/pam_umask.so/& nousergroups/' pam.d/*"


@pytest.mark.parametrize("text", ["UMASK 027\nUMASK 022", "UMASK 022\nUMASK 027", "umask=022\nUMASK 027"])
def test_the_umask_is_that_which_a_session_gets(in_folder, after, text):
    effective = in_folder(in_login_defs("UMASK", "027"), {LOGIN_DEFS: text}, NO_USER_GROUPS)
    real = after("").host.connection.shell("su root -c umask").text.strip()
    assert (f"0{effective.value}", effective.status) == (real, "met" if real == "0027" else "unmet")


NO_HASH_NAMED = "sed -i 's/ yescrypt//' pam.d/common-password"


@pytest.mark.parametrize(
    ("key", "right", "text", "script", "status"),
    [
        ("UMASK", "027", "UMASK 022\nUMASK 027", "sed -i /pam_umask/d pam.d/*", "unmet"),
        ("PASS_MAX_DAYS", "90", "PASS_MAX_DAYS 999\nPASS_MAX_DAYS 90", "", "met"),
        ("PASS_MAX_DAYS", "90", "PASS_MAX_DAYS 90\nPASS_MAX_DAYS 999", "", "unmet"),
        ("ENCRYPT_METHOD", "SHA512", "ENCRYPT_METHOD MD5\nENCRYPT_METHOD SHA512", "", "met"),
        ("ENCRYPT_METHOD", "SHA512", "ENCRYPT_METHOD MD5\nENCRYPT_METHOD SHA512", NO_HASH_NAMED, "unmet"),
        ("ENCRYPT_METHOD", "SHA512", "ENCRYPT_METHOD SHA512\nENCRYPT_METHOD MD5", NO_HASH_NAMED, "unmet"),
    ],
)
def test_a_key_of_login_defs_is_judged_by_each_of_its_readers(in_folder, key, right, text, script, status):
    assert in_folder(in_login_defs(key, right), {LOGIN_DEFS: text}, script).status == status


@pytest.mark.parametrize(("first", "second", "status"), [(24, 1, "met"), (1, 24, "unmet")])
def test_pwhistory_takes_the_first_line(in_folder, first, second, status):
    path = "/etc/security/pwhistory.conf"
    check = line(path, r"^remember = (\d+)", "24", check="at least one")
    used = "sed -i '1i password required pam_pwhistory.so' pam.d/passwd"
    assert in_folder(check, {path: f"remember = {first}\nremember = {second}"}, used).status == status


def test_a_shared_stack_is_judged_by_its_own_lines_if_a_service_includes_it(in_folder):
    path = "/etc/pam.d/password-auth"
    check = line(path, r"^password .*pam_pwhistory.so .*remember=(\d+)", "5")
    files = {path: "password requisite pam_pwhistory.so remember=5"}
    assert in_folder(check, files).status == "unmet"
    included = "sed -i '1i password include password-auth' pam.d/sshd"
    assert in_folder(check, files, included).status == "met"


def test_faillock_need_be_silent_only_where_it_would_talk(in_folder):
    path = "/etc/pam.d/common-auth"
    files = {path: "auth required pam_faillock.so preauth silent\nauth required pam_faillock.so authfail"}
    assert in_folder(line(path, r"^auth .*pam_faillock.so preauth silent"), files).status == "met"


# Units


def starts(name):
    def check(content):
        target = content.object("systemdunitdependency", field("unit", "multi-user.target"))
        tests = (
            content.test(
                "systemdunitdependency",
                target,
                field("dependency", f"{name}.{type_}", entity_check="at least one"),
            )
            for type_ in ("service", "socket")
        )
        return any_of(*tests)

    return check


def test_a_unit_is_known_by_its_alias(in_folder):
    assert in_folder(starts("sshd"), {}, "test $(systemctl is-enabled sshd) = alias").status == "met"


@pytest.mark.parametrize("install", ["", "[Install]\\nWantedBy=multi-user.target\\n"])
def test_a_unit_that_its_package_pulls_in_raises_no_alarm(in_folder, install):
    script = f"""cd /lib/systemd/system; printf '[Service]\\nExecStart=/bin/true\\n{install}' >own.service
        ln -s ../own.service multi-user.target.wants"""
    assert in_folder(starts("own"), {}, script).status != "unmet"


# A program that is not installed

SSHD_CONFIG = "/etc/ssh/sshd_config"


def unless_absent(path, check):
    return lambda content: any_of(content.file_test(path, exists="none_exist"), check(content))


@pytest.mark.parametrize(
    ("script", "check"),
    [
        ("rm -r /usr/sbin/sshd ssh", unless_absent("/usr/sbin/sshd", line(SSHD_CONFIG, "^UsePAM no"))),
        ("rm /usr/sbin/sshd", line(SSHD_CONFIG, r"^PermitRootLogin (\w+)", "no", exists="any_exist")),
        ("rm /usr/sbin/grub-mkconfig", line(DEFAULTS, r"^GRUB_CMDLINE_LINUX=.*nosmep", exists="none_exist")),
        ("rm /usr/sbin/grub-mkconfig", line(MENU, r"^linux .*selinux=(\d)", "1", exists="any_exist")),
        ("rm /usr/sbin/auditctl", unless_absent("/usr/sbin/auditctl", line(RULES, f"^{WATCH}"))),
        ("rm /usr/bin/cvtsudoers", line("/etc/sudoers", r"^Defaults !authenticate", exists="none_exist")),
    ],
)
def test_a_rule_that_passes_for_want_of_the_program_is_not_unmet(in_folder, script, check):
    assert in_folder(check, {}, script).status != "unmet"


def test_nor_is_a_modules_setting_where_nothing_changes_passwords(in_folder):
    path = "/etc/security/pwquality.conf"
    check = line(path, r"^minlen = (\d+)", "14")
    assert in_folder(check, {path: "minlen = 14"}, "rm pam.d/passwd /usr/bin/passwd").status == "unknown"


def test_the_mode_of_a_menu_needs_no_grub(in_folder):
    def check(content):
        return content.file_test(MENU, *bits(owrite=False))

    assert in_folder(check, {MENU: ""}, "rm /usr/sbin/grub-mkconfig").status == "met"


# Other ways to write a right setting

SYSCTL, UFW = "/etc/sysctl.d/60-site.conf", "/etc/ufw/sysctl.conf"
MODPROBE = "/etc/modprobe.d/site.conf"
NO_CRAMFS = "install cramfs /bin/false"


@pytest.mark.parametrize(
    ("path", "text", "script"),
    [
        (SYSCTL, "net/ipv4/ip_forward=0", ""),
        (SSHD_CONFIG, "MACs -hmac-sha1*,umac-64@openssh.com", ""),
        ("/etc/sudoers.d/site", 'Defaults logfile = "/var/log/sudo.log"', ""),
        (MODPROBE, NO_CRAMFS, "echo 'install cramfs /bin/true' >modprobe.d/00.conf"),
        ("/etc/fstab", "/dev/vdb /home ext4 noauto,x-systemd.automount,nodev 0 0", ""),
    ],
)
def test_another_spelling_is_met(in_folder, path, text, script):
    assert in_folder(line(path, "^" + text.replace("*", r"\*") + "$"), {path: text}, script).status == "met"


@pytest.mark.parametrize(("enabled", "status"), [("yes", "met"), ("no", "unmet")])
def test_an_enabled_ufw_sets_the_keys_of_its_own_file(in_folder, enabled, status):
    def check(content):
        objects = (content.lines(path, r"^net.ipv4.tcp_syncookies=(\d)") for path in (SYSCTL, UFW))
        return content.test("textfilecontent54", content.union("textfilecontent54", *objects))

    files = {
        UFW: "net/ipv4/tcp_syncookies=1",
        "/etc/ufw/ufw.conf": f"ENABLED={enabled}",
        "/etc/default/ufw": f"IPT_SYSCTL={UFW}",
        "/etc/systemd/system/multi-user.target.wants/ufw.service": "",
    }
    assert in_folder(check, files).status == status


@pytest.mark.parametrize(("first", "second"), [("0666", "0600"), ("0600", "0666")])
def test_a_files_mode_is_that_which_tmpfiles_leaves(in_folder, after, first, second):
    def check(content):
        return content.file_test("/etc/own", number("user_id", 0), *bits(owrite=False))

    lines = {
        "/etc/tmpfiles.d/a.conf": f"z /etc/own {first}",
        "/etc/tmpfiles.d/b.conf": f"z /etc/own {second}",
    }
    effective = in_folder(check, {"/etc/own": "", **lines})
    at_boot = "systemd-tmpfiles --create --prefix=/etc/own; stat -c %a /etc/own"
    real = after("").host.connection.shell(at_boot).text.strip()
    assert effective.status == {"600": "met", "666": "unmet"}[real]


def test_a_test_may_want_a_link(after):
    content = Content()
    check = content.file_test("/etc/own", field("type", "symbolic link"))
    scan = content.scan(check, {"/etc/own": ""})
    host = after("ln -s passwd own").host
    assert host.effective(scan.results, [scan.rule])[scan.rule.rule].status == "unknown"


@on_debian_13
@pytest.mark.parametrize(("options", "status"), [("rw,nodev", "met"), ("rw", "unmet")])
def test_a_line_of_fstab_has_more_than_the_kernel_shows(running, options, status):
    text = "/tmp /var/tmp none bind,nodev 0 0"
    running.program("findmnt", f"echo '/dev/vda1[/tmp] ext4 {options}'")
    assert on_host(running, line("/etc/fstab", f"^{text[:-4]}"), {"/etc/fstab": text}).status == status


@on_debian_13
@pytest.mark.parametrize(
    ("type_", "generated", "status"),
    [
        ("zfs", None, "unknown"),
        ("ext4", "What=/dev/vdb", "met"),
        ("ext4", "SourcePath=/etc/fstab\nWhat=/dev/vdb", "unmet"),
        ("ext4", None, "unmet"),
    ],
)
def test_not_every_lasting_mount_is_in_fstab(running, type_, generated, status):
    content = Content()
    check = content.test("partition", content.object("partition", matching("mount_point", "^/srv$")))
    scan = content.scan(check, {})
    running.program("findmnt", f"echo 'pool {type_} rw'")
    if generated:
        assert running.shell(writing({"/run/systemd/generator.late/srv.mount": generated})).ok
    assert (
        probes.effective(HostReader(running), scan.results, [scan.rule], Answers())[scan.rule.rule].status
        == status
    )
