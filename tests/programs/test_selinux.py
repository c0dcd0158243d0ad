"""What can be told of SELinux without a kernel that runs it. tests/vm/test_selinux.py has the rest."""

import pytest

from harness import programs
from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core import survey
from harness.core.login import Login
from harness.core.survey import Ability, Findings
from harness.fixes import lockouts
from harness.programs.selinux import CONFIG, denials_on, parse_denials, units_by_domain
from harness.target.target import open_target
from tests import roots
from tests.explain.content import Content, field
from tests.programs.system import OWN, System, add


@pytest.fixture(scope="module")
def opened_folder(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("selinux")
    content = Content()
    content.add_rule("mode", content.line_test(CONFIG, "^SELINUX=(.*)$", field("subexpression", "enforcing")))
    content.add_rule("some_mode", content.line_test(CONFIG, r"^\s*SELINUX\s*=\s*enforcing$"))
    content.add_rule("policy", content.line_test(CONFIG, "^SELINUXTYPE=targeted$"))
    scan = ScanSettings(content=content.data_stream(scratch))
    with roots.overlay("trixie", scratch / "image") as root:
        (root / "etc/selinux/targeted/policy").mkdir(parents=True)
        (root / "etc/selinux/targeted/policy/policy.33").touch()
        settings = TargetSettings(root=root, workspace=scratch / "workspace")
        with open_target(settings, HealthSettings(), scan, in_run=True) as target:
            yield System(target, OWN)


def config(*lines):
    return "cat >/etc/selinux/config <<'END'\n" + "".join(f"{line}\n" for line in lines) + "END\n"


@pytest.mark.parametrize(
    ("rule", "lines", "status", "value"),
    [
        ("some_mode", ["SELINUX=enforcing", "SELINUX=permissive"], "met", "enforcing"),
        ("some_mode", ["SELINUX=permissive", "SELINUX=enforcing"], "unmet", "permissive"),
        ("some_mode", ["SELINUX = enforcing"], "unmet", None),
        ("policy", ["SELINUXTYPE=targeted", " selinuxtype= mls"], "unmet", "mls"),
    ],
)
def test_the_config_is_read_as_libselinux_reads_it(after, rule, lines, status, value):
    result, effective = after(config(*lines)).judge(rule)
    assert (result, effective.status, effective.value) == ("pass", status, value)


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["SELINUX=enforcing", "SELINUXTYPE=targeted"], None),
        (["SELINUX=disabled", "SELINUXTYPE=mls"], None),
        (["SELINUX=enforcing", "SELINUXTYPE=mls"], "the policy mls, which is not installed"),
        (['SELINUX="enforcing"', "SELINUXTYPE=targeted"], "no valid SELINUX= line"),
    ],
)
def test_a_config_that_would_not_load(after, lines, error):
    errors = after(config(*lines)).host.load_errors([CONFIG])["SELinux"]
    assert [error in each for each in errors] == ([True] if error else [])


def test_a_permissive_host_is_made_to_enforce(after):
    after(config("SELINUX=permissive", "SELINUXTYPE=targeted")).assert_one_fix_is_enough("mode")


@pytest.mark.parametrize("rule", ["mode", "policy"])
def test_a_change_that_needs_a_relabel_is_a_question(after, rule):
    assert "labelled anew" in after(config("SELINUX=disabled", "SELINUXTYPE=mls")).derive(rule).needs_person


@pytest.mark.parametrize(
    ("script", "loss"),
    [
        (config("SELINUX=permissive"), "loosen SELINUX in SELinux from enforcing to permissive"),
        ("rm /etc/selinux/config", "loosen SELINUX in SELinux from enforcing to disabled"),
        ("mkdir -p /var/lib/selinux/targeted/active/modules/400/permissive_httpd_t", "to httpd_t"),
    ],
)
def test_a_loosening(after, script, loss):
    def surveyed(system):
        return {
            "SELinux": Findings(settings=tuple(programs.selinux.Selinux().settings(system.host.reader())))
        }

    strict = surveyed(after(config("SELINUX=enforcing")))
    loose = surveyed(after(script))
    assert any(each.what.endswith(loss) for each in programs.loosened(strict, loose))
    assert not list(programs.loosened(loose, strict))


@pytest.mark.parametrize(
    ("script", "locks_out"),
    [
        ("semanage login -m -s user_u __default__", True),
        ("/usr/sbin/semanage login --add --seuser=staff_u %admins", True),
        ("usermod -Z guest_u deploy", True),
        ("semanage login -a -s user_u other", False),
        ("semanage login -a -s unconfined_u deploy # not user_u", False),
    ],
)
def test_confining_our_own_login_is_foreseen(script, locks_out):
    assert bool(lockouts.by_script(script, Login("deploy", ("admins",), uses_sudo=True))) == locks_out


def test_only_what_the_system_was_really_denied_counts():
    nginx, target = "scontext=system_u:system_r:httpd_t:s0", "tcontext=system_u:object_r:etc_t:s0"
    lines = [
        f"{{ read open }} {nginx} {target} tclass=file permissive=0",
        f"{{ write }} {nginx} {target} tclass=file permissive=1",
        f'{{ status }} {nginx} {target} tclass=service permissive=0 exe="/usr/lib/systemd/systemd"\'',
        f"{{ read }} scontext=unconfined_u:unconfined_r:passwd_t:s0-s0:c0.c1023 {target} tclass=file",
        "{ cut off",
    ]
    assert parse_denials(lines) == {
        "httpd_t": [
            "httpd_t is denied `open` on a file of type etc_t",
            "httpd_t is denied `read` on a file of type etc_t",
            "httpd_t is denied `status` on a service of type etc_t",
        ]
    }


def test_a_domain_counts_only_if_a_service_runs_in_it():
    processes = (
        "/proc/7/cgroup:0::/system.slice/systemd-udevd.service/udev\n"
        "/proc/8/cgroup:0::/system.slice/ssh.service\n"
        "/proc/1/attr/current:system_u:system_r:init_t\n"
        "/proc/7/attr/current:system_u:system_r:udev_t\n"
    )
    assert units_by_domain(processes) == {"udev_t": ["systemd-udevd.service"]}


def test_a_new_denial_is_a_loss_even_if_old_ones_have_left_the_log():
    def surveyed(*denials):
        return {"SELinux": Findings((Ability("httpd_t runs", "cause a denial", denials=denials),))}

    assert not list(survey.lost_abilities(surveyed("a", "b"), surveyed("b")))
    (loss,) = survey.lost_abilities(surveyed("a", "b"), surveyed("c"))
    assert loss.in_words == "cause a denial (c)"


def test_the_audit_log_is_read_without_the_denials_of_our_own_files(after):
    def logged(action, path):
        return (
            f'type=AVC msg=audit(1.0:9): avc:  denied  {{ {action} }} for  pid=2 path={path} dev="vda1" '
            "scontext=system_u:system_r:sshd_t:s0 tcontext=system_u:object_r:var_t:s0 tclass=file"
        )

    system = after(
        "echo 'log_file = /var/log/own.log' >audit/auditd.conf\n"
        + add("/var/log/own.log.1", logged("open", '"/srv/a"'))
        + add(
            "/var/log/own.log",
            logged("write", '"/var/lib/remediation-harness.fix/1/out"'),
            logged("read", b"/.remediation-harness/1.sh (deleted)".hex().upper()),
        )
    )
    assert denials_on(system.host.reader()) == {"sshd_t": ["sshd_t is denied `open` on a file of type var_t"]}
