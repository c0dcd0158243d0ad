"""A benchmark of our own for Debian 13, with the kinds of check that published content has.

Like published checks, these read files and know little of the programs: one overlooks the drop-in folder,
the next a second spelling. The tests rely on these blind spots, so do not mend them.

A check is a function that adds its OVAL to a `Content` and returns its criteria. To test another program,
add its rules to `RULES` and its package to `tests/roots.py`, and name the rules in cases like those of
`test_in_force.py` and `test_derive.py`.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tests.explain.content import Content, all_of, any_of, bits, field, matching, negated, number, tag

TEXT = "textfilecontent54"
SSHD = "/etc/ssh/sshd_config"
JOURNALD = "/etc/systemd/journald.conf"
SUDOERS = ("/etc/sudoers", "/etc/sudoers.d/*")
RSYSLOG = ("/etc/rsyslog.conf", "/etc/rsyslog.d/*.conf")
SYSCTL = ("/etc/sysctl.conf", "/etc/sysctl.d/*.conf", "/run/sysctl.d/*.conf")
AUDIT = "/etc/audit/rules.d/*.rules"
PASSWORD_STACK = "/etc/pam.d/common-password"
AUTH_STACK = "/etc/pam.d/common-auth"
FAILLOCK = "/etc/security/faillock.conf"
LIMITS = "/etc/security/limits.d/*.conf"
CHRONY = "/etc/chrony/chrony.conf"
MENU = "/boot/grub/grub.cfg"


class Rule(NamedTuple):
    check: Callable
    in_guide: str | None = None
    """The rule of the SCAP Security Guide on which the same cases must hold."""
    applies_if: Callable | None = None


def write_data_stream(folder):
    content = Content()
    for name, rule in RULES.items():
        content.add_rule(name, rule.check(content), rule.applies_if and rule.applies_if(content))
    return content.data_stream(folder)


# Combinations


def every(*checks):
    return lambda content: all_of(*(check(content) for check in checks))


def either(*checks):
    return lambda content: any_of(*(check(content) for check in checks))


def no(check):
    return lambda content: negated(check(content))


def included(check):
    """Put a check in a definition of its own, which the rule extends."""
    return lambda content: content.extend(check(content))


# What a captured value must be. Each gives the field of a state, and takes its value from the profile.


def equal_to(value):
    return lambda content, name: field(name, var_ref=content.setting(value, "string"))


def at_most(limit):
    return lambda content, name: number(name, "", "less than or equal", var_ref=content.setting(limit))


def at_least(limit):
    return lambda content, name: number(name, "", "greater than or equal", var_ref=content.setting(limit))


def like(pattern):
    return lambda _, name: matching(name, pattern)


# Lines. `files` is a path, a `FOLDER/*SUFFIX`, or a tuple of these.


def lines(content, files, pattern, instance=None):
    if isinstance(files, tuple):
        first, *others = files
        rest = tuple(others) if len(others) > 1 else others[0]  # An OVAL set has two members at most.
        return content.union(TEXT, lines(content, first, pattern), lines(content, rest, pattern))
    folder, wildcard, suffix = files.partition("/*")
    where = [field("filepath", files)]
    if wildcard:
        where = [field("path", folder), matching("filename", f"^.+{re.escape(suffix)}$")]
    which = number("instance", instance) if instance else number("instance", 1, "greater than or equal")
    return content.object(TEXT, *where, matching("pattern", pattern), which)


def line(files, pattern, *wanted, instance=None, **options):
    """Some line matches, and in each that does, the pattern's group is as `wanted`."""

    def check(content):
        states = [content.state(TEXT, want(content, "subexpression")) for want in wanted]
        return content.test(TEXT, lines(content, files, pattern, instance), states=states, **options)

    return check


def no_line(files, pattern):
    return line(files, pattern, exists="none_exist")


def captured(content, files, pattern, instance=None):
    source = lines(content, files, pattern, instance)
    return tag("object_component", object_ref=source, item_field="subexpression")


def variable_test(content, variable, state):
    return content.test("variable", content.object("variable", tag("var_ref", variable)), state)


def last_number(path, pattern, want):
    """The last line's number, by way of a variable."""

    def check(content):
        found = content.computed(captured(content, path, pattern, instance=-1), "int")
        return variable_test(content, found, want(content, "value"))

    return check


def list_within(path, pattern, allowed):
    def check(content):
        def split(step):
            return content.computed(tag("split", step, delimiter=","))

        choices = split(tag("variable_component", var_ref=content.setting(allowed, "string")))
        state = field("value", var_ref=choices, var_check="at least one")
        return variable_test(content, split(captured(content, path, pattern)), state)

    return check


def no_repeats(path, pattern):
    def check(content):
        found = captured(content, path, pattern)
        total, distinct = (content.computed(tag("count", of), "int") for of in (found, tag("unique", found)))
        return variable_test(content, total, number("value", var_ref=distinct))

    return check


# Files, packages and running state


def probe(kind, where, *wanted, **options):
    return lambda content: content.test(kind, content.object(kind, *where), *wanted, **options)


def package(name, **options):
    return probe("dpkginfo", [field("name", name)], **options)


def no_package(name):
    return package(name, exists="none_exist")


def files_are(where, *right):
    """Collect the files that are not right, and want none."""

    def check(content):
        links = content.filter("file", "exclude", field("type", "symbolic link"))
        wrong = content.object("file", *where, links, content.filter("file", "exclude", *right))
        return content.test("file", wrong, exists="none_exist")

    return check


def at(path):
    return [field("filepath", path)]


def below(folder):
    down = tag("behaviors", recurse="directories", recurse_direction="down", recurse_file_system="local")
    return [down, field("path", folder), matching("filename", ".")]


def mode_without(*names):
    return bits(**dict.fromkeys(names, False))


def unit_property(name, property_, value, **options):
    where = [field("unit", f"{name}.service"), field("property", property_)]
    return probe("systemdunitproperty", where, field("value", value), **options)


def service_on(name, package_name):
    wanted = field("dependency", f"{name}.service", entity_check="at least one")
    at_boot = probe("systemdunitdependency", [field("unit", "multi-user.target")], wanted, exists="any_exist")
    return every(package(package_name), at_boot, unit_property(name, "ActiveState", "active"))


def service_off(name, package_name):
    stopped = unit_property(name, "ActiveState", "inactive", exists="any_exist")
    masked = unit_property(name, "LoadState", "masked", exists="any_exist")
    return either(no_package(package_name), every(masked, stopped))


def mounted(point, *wanted):
    return probe("partition", [field("mount_point", point)], *wanted)


def mount_option(point, option):
    now = mounted(point, field("mount_options", option, entity_check="at least one"))
    stored = line("/etc/fstab", rf"^[^#\s]+[ \t]+{point}[ \t]+\S+[ \t]+(\S+)", like(rf"\b{option}\b"))
    return every(stored, either(now, no(mounted(point))))


def sysctl(key, value):
    stored = line(SYSCTL, rf"^{re.escape(key)} *= *(\d+) *$", equal_to(value))
    return every(stored, probe("sysctl", [field("name", key)], field("value", value)))


# Programs


def sshd(*checks):
    return either(included(no_package("openssh-server")), every(included(package("openssh-server")), *checks))


def sshd_option(keyword, *wanted, value=r"\S+", files=SSHD):
    """One test asks that the keyword is there, and another judges its values."""
    pattern = rf"^[ \t]*(?i:{keyword})[ \t]+({value})(?:[ \t]+#.*)?$"
    return sshd(line(files, pattern), line(files, pattern, *wanted, exists="any_exist"))


def max_startups():
    files = (SSHD, f"{SSHD}.d/*.conf")
    return sshd(
        line(files, r"^MaxStartups +(\d+):\d+:\d+$", at_most(10)),
        line(files, r"^MaxStartups +\d+:(\d+):\d+$", at_least(30)),
        line(files, r"^MaxStartups +\d+:\d+:(\d+)$", at_most(60)),
    )


def module_off(name):
    return line(("/etc/modprobe.d/*.conf", "/etc/modules-load.d/*.conf"), rf"^install +{name} +/bin/false\b")


def audits_call(call, arch):
    calls = rf"-S (?:\w+,)*{call}(?:,\w+)*"
    return line(AUDIT, rf"^-a always,exit -F arch={arch} {calls} -F auid>=1000 -F auid!=unset -F key=\w+$")


def faillock_deny(*auth_patterns):
    stacked = every(
        *(line(AUTH_STACK, pattern) for pattern in auth_patterns),
        line("/etc/pam.d/common-account", r"^account\s+required\s+pam_faillock\.so\b"),
    )
    argument, key = r"^auth\s.*pam_faillock\.so .*\bdeny=(\d+)", r"^deny *= *(\d+)"
    bounds = at_most(4), at_least(1)
    as_argument = every(line(AUTH_STACK, argument, *bounds), no_line(FAILLOCK, key))
    as_key = every(line(FAILLOCK, key, *bounds), no_line(AUTH_STACK, argument))
    return every(stacked, either(as_key, as_argument))


def no_core_dumps():
    pattern = r"^\*[ \t]+(?:hard|-)[ \t]+core[ \t]+(\d+)"
    in_main_file = line("/etc/security/limits.conf", pattern, at_most(0))
    return either(line(LIMITS, pattern, at_most(0)), every(no_line(LIMITS, pattern), in_main_file))


def umask(path):
    return line(path, r"^[ \t]*umask +(\d{3})\b", equal_to("027"))


def kernel_argument(argument):
    return line(MENU, rf"^[ \t]*linux .*\b{argument}\b")


def login_defs(key, want):
    return last_number("/etc/login.defs", rf"^{key}[ \t]+(\d+)", want)


PREAUTH = r"^auth\s+required\s+pam_faillock\.so preauth\b"
AUTHFAIL = r"^auth\s+\[default=die\]\s+pam_faillock\.so authfail\b"
SUDO_ASKS = no_line(SUDOERS, r"^Defaults\b.*!authenticate\b")
PORT_25 = [field("protocol", "tcp"), matching("local_address", r"^(?!127\.)"), number("local_port", 25)]

RULES = {
    "ssh_root": Rule(sshd_option("PermitRootLogin", like("^no$")), "sshd_disable_root_login"),
    "ssh_startups": Rule(max_startups(), "sshd_set_maxstartups"),
    "ssh_tries": Rule(
        sshd_option("MaxAuthTries", at_most(4), at_least(1), value=r"\d+"), "sshd_set_max_auth_tries"
    ),
    "ssh_grace": Rule(
        sshd(line(SSHD, r"^LoginGraceTime +(\d+)$", at_most(60), at_least(1))), "sshd_set_login_grace_time"
    ),
    "ssh_macs": Rule(
        sshd(list_within(SSHD, r"^MACs +(\S+)$", "hmac-sha2-512,hmac-sha2-256")), "sshd_use_strong_macs"
    ),
    "ssh_ciphers": Rule(
        sshd_option("Ciphers", like(r"^aes256-ctr(,aes(128|192)-ctr)*$")), "sshd_use_strong_ciphers"
    ),
    "ssh_users": Rule(
        either(line(SSHD, r"^AllowUsers +\S+"), line(SSHD, r"^AllowGroups +\S+")), "sshd_limit_user_access"
    ),
    "kernel_pointers": Rule(sysctl("kernel.kptr_restrict", 1), "sysctl_kernel_kptr_restrict"),
    "random_addresses": Rule(sysctl("kernel.randomize_va_space", 2), "sysctl_kernel_randomize_va_space"),
    "journal_kept": Rule(line(JOURNALD, r"^Storage=(\w+)$", like("^persistent$")), "journald_storage"),
    "journal_small": Rule(line(JOURNALD, r"^Compress=(\w+)$", like("^yes$")), "journald_compress"),
    "cores_not_stored": Rule(
        line(
            ("/etc/systemd/coredump.conf", "/etc/systemd/coredump.conf.d/*.conf"),
            r"^\[Coredump\]\n(?:[^\[\n].*\n|\n)*?Storage=(\w+)$",
            like("^none$"),
        ),
        "coredump_disable_storage",
    ),
    "cron_on": Rule(service_on("cron", "cron"), "service_cron_enabled"),
    "rsyslog_on": Rule(service_on("rsyslog", "rsyslog"), "service_rsyslog_enabled"),
    "timesyncd_on": Rule(service_on("systemd-timesyncd", "systemd"), "service_timesyncd_enabled"),
    "journald_on": Rule(service_on("systemd-journald", "systemd"), "service_systemd-journald_enabled"),
    "nginx_off": Rule(service_off("nginx", "nginx"), "service_nginx_disabled"),
    "cups_off": Rule(service_off("cups", "cups"), "service_cups_disabled"),
    "bluetooth_off": Rule(service_off("bluetooth", "bluez"), "service_bluetooth_disabled"),
    "no_nginx": Rule(no_package("nginx"), "package_nginx_removed"),
    "no_desktop": Rule(no_package("gdm3"), "package_gdm_removed", applies_if=package("gdm3")),
    "no_open_mail_port": Rule(
        probe("inetlisteningservers", PORT_25, exists="none_exist"), "has_nonlocal_mta"
    ),
    "shm_noexec": Rule(mount_option("/dev/shm", "noexec"), "mount_option_dev_shm_noexec"),
    "tmp_apart": Rule(mounted("/tmp"), "partition_for_tmp"),
    "tmp_nodev": Rule(mount_option("/tmp", "nodev"), "mount_option_tmp_nodev", applies_if=mounted("/tmp")),
    "boots_with_apparmor": Rule(
        every(kernel_argument("apparmor=1"), kernel_argument("security=apparmor")), "grub2_enable_apparmor"
    ),
    "mainframe_audits": Rule(
        line("/etc/kernel/cmdline", r"\baudit=1\b"),
        "zipl_audit_argument",
        applies_if=line("/proc/sys/kernel/arch", "^s390x$"),
    ),
    "no_cramfs": Rule(module_off("cramfs"), "kernel_module_cramfs_disabled"),
    "no_udf": Rule(module_off("udf"), "kernel_module_udf_disabled"),
    "no_usb_storage": Rule(module_off("usb-storage"), "kernel_module_usb-storage_disabled"),
    "audit_passwd": Rule(
        line(AUDIT, r"^-w /etc/passwd -p wa -k \w+$"), "audit_rules_usergroup_modification_passwd"
    ),
    "audit_chmod": Rule(
        every(audits_call("chmod", "b32"), audits_call("chmod", "b64")), "audit_rules_dac_modification_chmod"
    ),
    "audit_locked": Rule(line(AUDIT, r"^-e 2$"), "audit_rules_immutable"),
    "sudo_log": Rule(
        line(SUDOERS, r'^Defaults +logfile="?([/\w.]+)"?$', equal_to("/var/log/sudo.log")),
        "sudo_custom_logfile",
    ),
    "sudo_pty": Rule(line(SUDOERS, r"^Defaults[ \t]+use_pty$"), "sudo_add_use_pty"),
    "sudo_asks": Rule(SUDO_ASKS, "sudo_remove_no_authenticate"),
    "sudo_always_asks": Rule(
        every(included(SUDO_ASKS), included(no_line(SUDOERS, r"^[^#\n]*\bNOPASSWD:"))),
        "sudo_require_authentication",
    ),
    "password_length": Rule(
        every(
            included(line(PASSWORD_STACK, r"^password\s+requisite\s+pam_pwquality\.so\b")),
            line("/etc/security/pwquality.conf", r"^minlen *= *(\d+)$", at_least(14)),
        ),
        "accounts_password_pam_minlen",
    ),
    "password_history": Rule(
        line(PASSWORD_STACK, r"^password\s+requisite\s+pam_pwhistory\.so .*\bremember=(\d+)", at_least(24)),
        "accounts_password_pam_pwhistory_remember",
    ),
    "failed_logins": Rule(
        faillock_deny(rf"{PREAUTH}.*\n(?:.*\n)*?{AUTHFAIL}"), "accounts_passwords_pam_faillock_deny"
    ),
    "failed_logins_by_line": Rule(faillock_deny(PREAUTH, AUTHFAIL)),
    "su_group": Rule(
        line("/etc/pam.d/su", r"^auth\s+required\s+pam_wheel\.so use_uid group=(\w+)$", equal_to("sugroup")),
        "use_pam_wheel_group_for_su",
    ),
    "no_nullok": Rule(
        no_line((AUTH_STACK, PASSWORD_STACK), r"^\w+\s.*pam_unix\.so.*\bnullok\b"), "no_empty_passwords_unix"
    ),
    "new_password_age": Rule(login_defs("PASS_MAX_DAYS", at_most(365)), "accounts_maximum_age_login_defs"),
    "expiry_warning": Rule(login_defs("PASS_WARN_AGE", at_least(7)), "accounts_password_warn_age_login_defs"),
    "login_umask": Rule(
        line("/etc/login.defs", r"^UMASK[ \t]+(\d{3})", equal_to("027")), "accounts_umask_etc_login_defs"
    ),
    "password_ages": Rule(
        line("/etc/shadow", r"^[^:\n]+:\$[^:\n]+:\d*:\d*:(\d+):", at_most(365), exists="any_exist"),
        "accounts_password_set_max_life_existing",
    ),
    "one_root": Rule(
        line("/etc/passwd", r"^([^:\n]+):[^:\n]*:0:", equal_to("root")), "accounts_no_uid_except_zero"
    ),
    "distinct_uids": Rule(no_repeats("/etc/passwd", r"^[^:\n]+:[^:\n]*:(\d+):"), "account_unique_id"),
    "daemons_have_no_shell": Rule(
        no_line("/etc/passwd", r"^[^:\n]+:x:[1-9]\d{0,2}:.*sh$"), "no_shelllogin_for_systemaccounts"
    ),
    "idle_shells": Rule(
        line(("/etc/profile", "/etc/profile.d/*.sh"), r"^(?:readonly |export )?TMOUT=(\d+)", at_most(900)),
        "accounts_tmout",
    ),
    "bashrc_umask": Rule(umask("/etc/bash.bashrc"), "accounts_umask_etc_bashrc"),
    "profile_umask": Rule(umask("/etc/profile"), "accounts_umask_etc_profile"),
    "no_core_dumps": Rule(no_core_dumps(), "disable_users_coredumps"),
    "only_real_shells": Rule(no_line("/etc/shells", r"^/\S*/nologin$"), "no_nologin_in_shells"),
    "discreet_motd": Rule(no_line("/etc/motd", r"\bDebian\b"), "banner_etc_motd_cis"),
    "rsyslog_deaf": Rule(
        every(
            no_line(RSYSLOG, r'^(?:module\(load|input\(type)="im(?:tcp|udp)"'),
            no_line(RSYSLOG, r"^\$ModLoad +im(?:tcp|udp)$"),
        ),
        "rsyslog_nolisten",
    ),
    "rsyslog_forwards": Rule(line(RSYSLOG, r"^\*\.\* +@@\S+"), "rsyslog_remote_loghost"),
    "rsyslog_mode": Rule(
        line(RSYSLOG, r"^\$FileCreateMode +(\d+)$", like("^0640$"), exists="only_one_exists"),
        "rsyslog_filecreatemode",
    ),
    "crontab_private": Rule(
        files_are(at("/etc/crontab"), *mode_without("gread", "gwrite", "oread", "owrite")),
        "file_permissions_crontab",
    ),
    "logs_private": Rule(
        files_are(below("/var/log"), *mode_without("gwrite", "oread", "owrite")), "permissions_local_var_log"
    ),
    "nothing_open_to_all": Rule(
        files_are(below("/srv"), *mode_without("owrite")), "file_permissions_unauthorized_world_writable"
    ),
    "shadow_group": Rule(files_are(at("/etc/shadow"), number("group_id", 42)), "file_groupowner_etc_shadow"),
    "known_groups": Rule(
        files_are(below("/srv"), number("group_id", 1000, "less than")), "file_permissions_ungroupowned"
    ),
    "cron_allow_list": Rule(probe("file", at("/etc/cron.allow")), "file_cron_allow_exists"),
    "new_hash": Rule(line("/etc/login.defs", r"^ENCRYPT_METHOD +(\w+)", equal_to("YESCRYPT"))),
    "journal_upload_key": Rule(line("/etc/systemd/journal-upload.conf", r"^ServerKeyFile=(.+)$")),
    "rsyslog_server": Rule(line(RSYSLOG, r"^\*\.\* +@@(\S+)", equal_to("loghost"))),
    "time_commands_off": Rule(line(CHRONY, r"^cmdport +(\d+)$", equal_to(0))),
    "time_polled_often": Rule(
        every(
            line(CHRONY, r"^(?:pool|server) .* ?maxpoll (\d+)", at_most(12)),
            line(CHRONY, r"^(?:pool|server) \S+(.*)", like("maxpoll [0-9]")),
        )
    ),
    "time_has_source": Rule(
        either(
            line(CHRONY, r"^(?:pool|server) +\S+"),
            line(CHRONY, r"^sourcedir +(.+)", equal_to("a.test,b.test")),
        )
    ),
}
