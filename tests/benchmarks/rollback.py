"""Force a rollback of every step of a plan, and compare the host with how it was. `make bench-rollback`."""

import argparse
import re
import shlex
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from harness.core.names import short_name
from harness.core.text import as_bytes
from harness.rollout.plan import read_plan
from harness.target.guard import script
from harness.target.scripts import interpreter_of
from tests import containers

# Logs, caches and the package manager's own records never go back, and the last four move by themselves.
DESCRIBE = r"""
find / -xdev -regextype posix-extended -regex '/(.remediation-harness|proc|sys|dev|run|tmp|var/(tmp|cache|lib/(dpkg|apt|systemd/timers|sudo|wtmpdb|lastlog)))' -prune \
    -o \( -type d -o -path '/var/log/*' \) -printf '%p\t%y %m %U %G\n' -o -type l -printf '%p\t%U %l\n' \
    -o -printf '%p\t%y %m %U %G %s %T@\n'
find /etc -type f -exec cksum {} + | sed -E 's/^(\S+ \S+) (.*)/\2\t\1/'
dpkg-query -W -f 'package ${Package}\t${Version} ${db:Status-Status}\n' | grep -v not-installed
[ -d /run/systemd/system ] || exit 0
sysctl -a 2>/dev/null | grep -E '^(net\.ipv[46]\.(conf|ip_|icmp|tcp_syn)|fs\.(suid|prot)|kernel\.(k|rand.*_|yama|dm|core))' | sed 's/ = /\t/'
findmnt -rno TARGET,OPTIONS | grep -v ^/run/ | sed 's/^/mount /; s/ /\t/2'
systemctl list-units -t service,socket,timer --state=active,failed --plain --no-legend | awk '!/@/ { print $1 "\t" $3 }'
auditctl -l | sed 's/$/\taudit/'
"""  # noqa: E501


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--root", type=Path, help="a scratch root folder, which is changed")
    where.add_argument("--ssh-config", help="that of a lab VM, which is changed")
    parser.add_argument("--classes", default=".", help="a pattern for the classes to try")
    parser.add_argument("--alone", action="store_true", help="do not apply each step for good afterwards")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        shell = ["ssh", "-F", arguments.ssh_config, "lab", "sudo bash -c"]
        quote = shlex.quote
        if arguments.root:
            shell, quote = stack.enter_context(containers.running(arguments.root)).enter, str

        def sh(command, stdin=""):
            done = subprocess.run([*shell, quote(command)], input=as_bytes(stdin), capture_output=True)
            assert done.returncode == 0, done.stderr
            return done.stdout.decode(errors="replace")

        steps = [step for step in read_plan(arguments.plan).steps if re.search(arguments.classes, step.kind)]
        measure(sh, steps, alone=arguments.alone)


def measure(sh, steps, *, alone):
    def guard(*words, stdin=""):
        return sh(shlex.join(["sh", script.PATH, *map(str, words)]), stdin)

    def run(step):
        change = guard(
            "begin", "me", stdin=script.reloads_of_programs() + script.lines_for(step.needs)
        ).strip()
        guard("run", change, 1, len(as_bytes(step.code)), 900, *interpreter_of(step.code), stdin=step.code)
        guard("seal", change)
        return change

    sh(f"set -- {len(as_bytes(script.text()))}\n{script.INSTALL}", script.text())
    guard("open", "me", 86400)
    counts, before = Counter(), None
    for step in steps:
        before = before or set(sh(DESCRIBE).splitlines())
        change = run(step)
        lists = f"cd /.remediation-harness/changes/{change}; cat near far packages settings mounts units || :"
        did_something = any("\x02/var/log/" not in f"\x02{line}" for line in sh(lists).splitlines())
        _, *left = guard("roll-back", change).splitlines()
        after = set(sh(DESCRIBE).splitlines())
        new_logs = {line for line in after - before if line.startswith("/var/log/")}
        differing = {line.partition("\t")[0] for line in (before ^ after) - new_logs}
        unnamed = sorted(name for name in differing if not any(name.split()[-1] in line for line in left))
        result = "unnamed leftovers" if unnamed else "named leftovers" if differing else "exact"
        result += "" if did_something else ", having changed nothing"
        counts[result] += 1
        print(
            f"{result}: {short_name(step.rule)} ({step.kind})",
            *left[:6],
            *unnamed[:12],
            sep="\n    ",
            flush=True,
        )
        before = after
        if not alone:
            guard("keep", run(step))
            before = None
    print(dict(counts))


if __name__ == "__main__":
    main()
