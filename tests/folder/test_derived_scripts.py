"""What derived scripts do to files where a plain edit would do harm."""

import shlex

import pytest

from harness.fixes.derive import derive
from harness.programs.edits import Edit, script_of
from harness.programs.pam import SHELL_FUNCTIONS, add_to_stack
from harness.programs.pam_stack import PamLine
from tests.explain.content import Content, number
from tests.folder.test_isolation import opened

GRUB = "/etc/default/grub"
WITH_AUDIT = r'^GRUB_CMDLINE_LINUX="(?:.*\s)?audit=1(?:\s.*)?"'
STACK = "/etc/pam.d/own"
FAILED = "auth [default=die] pam_faillock.so authfail\n"
SUCCEEDED = "auth sufficient pam_faillock.so authsucc\n"
DENY = "auth requisite pam_deny.so\nauth required pam_permit.so\n"


@pytest.fixture
def twice(root):
    """Runs a script in the folder two times, and gives how the last went."""
    with opened(root) as host:
        yield lambda script, then: [host.apply(each, 60) for each in (script, script, then)][1:]


def derived(criteria, files, content):
    scan = content.scan(criteria, files)
    return derive(scan.results, scan.rule)[0]


def with_faillock(twice, stack):
    lines = [line.split() for line in (FAILED, SUCCEEDED)]
    commands = [each for line in lines for each in add_to_stack(PamLine(*line[:3], (line[3],)), STACK)]
    setup = Edit("Write it.", (f"[ -e {STACK} ] || printf %s '{stack}' >{STACK}",))
    done, shown = twice(
        script_of([setup, Edit("Add them.", tuple(commands), functions=SHELL_FUNCTIONS)]), f"cat {STACK}"
    )
    return done, shown.text


def test_each_jump_of_a_pam_stack_keeps_its_target(twice):
    def stack(to_deny, past_deny):
        return (
            "auth [success=1 default=ignore] pam_succeed_if.so user ingroup exempt\n"
            f"auth [success=ok default={to_deny}] pam_second_factor.so tries=1\n"
            f"auth [success={past_deny} new_authtok_reqd={past_deny} default=ignore] pam_unix.so\n"
            "# Then pam_deny.\n"
        )

    done, text = with_faillock(twice, stack(1, 1) + DENY)
    assert (done.ok, text) == (True, stack(3, 3) + FAILED + SUCCEEDED + DENY)


@pytest.mark.parametrize(
    "stack",
    [
        "auth required pam_unix.so\n",
        f"auth [success=2 default=ignore] pam_unix.so\n@include other\n{DENY}",
        f"auth [success=2 default=ignore] pam_unix.so\nauth required pam_faillock.so authfail\n{DENY}",
    ],
)
def test_a_stack_in_which_a_line_would_change_who_gets_in_is_left_alone(twice, stack):
    done, text = with_faillock(twice, stack)
    assert (done.ok, "by hand" in done.output, text) == (False, True, stack)


@pytest.mark.parametrize(("attribute", "bit"), [("user_id", 0o2000), ("group_id", 0o4000)])
def test_a_program_keeps_the_rights_that_it_runs_with(twice, attribute, bit):
    def fix(mode):
        content = Content()
        return derived(
            content.file_test("/opt/tool", number(attribute, 2)), {"/opt/tool": ("", mode)}, content
        )

    assert "who should own /opt/tool" in fix(0o6755).needs_person
    setup = f"[ -e /opt/tool ] || install -m {bit | 0o755:o} /dev/null /opt/tool\n"
    _, shown = twice(setup + fix(bit | 0o755).script, "stat -c %a:%u%g /opt/tool")
    assert shown.text.strip() == f"{bit | 0o755:o}:{'20' if attribute == 'user_id' else '02'}"


@pytest.mark.parametrize("old", ["", "readonly IDLE=99\n", "IDLE=99\nreadonly IDLE\nexport IDLE\n"])
def test_a_read_only_variable_is_set_once_and_every_shell_takes_it(twice, old):
    content = Content()
    pattern = r"^IDLE=(\d+)\s*readonly IDLE\s*export IDLE$"
    test = content.line_test(r"^/etc/profile\.d/.*\.sh$", pattern, number("subexpression", 9))
    script = derived(test, {"/etc/profile.d/old.sh": old}, content).script
    setup = f"[ -e /etc/profile.d/old.sh ] || printf %s '{old}' >/etc/profile.d/old.sh\n"
    _, shown = twice(setup + script, "for shell in bash dash; do $shell -lc 'printenv IDLE' 2>&1; done")
    assert shown.text == "9\n9\n"


@pytest.mark.parametrize(
    ("pattern", "old", "arguments"),
    [
        (WITH_AUDIT, r'GRUB_CMDLINE_LINUX="os=\"A 1\" quiet" # Ours', 'os="A 1" quiet audit=1'),
        (WITH_AUDIT, 'GRUB_CMDLINE_LINUX="quiet \\\naudit=0"', "quiet audit=1"),
        (WITH_AUDIT, "GRUB_CMDLINE_LINUX=quiet", "quiet audit=1"),
        (WITH_AUDIT, "GRUB_CMDLINE_LINUX=\"\"\nGRUB_CMDLINE_LINUX_DEFAULT='audit=0'", "audit=1 audit=1"),
        (r'^GRUB_CMDLINE_LINUX="(?!.*\bnosmap\b).*"$', 'GRUB_CMDLINE_LINUX="nosmap quiet"', "quiet"),
    ],
)
def test_the_kernel_keeps_its_other_arguments(twice, pattern, old, arguments):
    content = Content()
    script = derived(content.line_test(GRUB, pattern), {GRUB: f"{old}\n"}, content).script
    setup = f"[ -e {GRUB} ] || printf '%s\\n' {shlex.quote(old)} >{GRUB}\nupdate-grub() {{ :; }}\n"
    done, shown = twice(setup + script, f". {GRUB}; echo $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT")
    assert (done.ok, shown.text.strip()) == (True, arguments)
