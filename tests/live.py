"""Plans that were rehearsed on a root folder, and the lab as a live host that is looked at by plain ssh."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests import nights, roots
from tests.command import HARNESS, spawn

# Everything that a rollback must bring back, by other means than the guard's.
_DESCRIBE = r"""
import glob, hashlib, json, os, stat, subprocess, sys
def lines(command):
    return sorted(subprocess.run(command, shell=True, capture_output=True, text=True).stdout.splitlines())
state = {}
for top in sys.argv[1:]:
    for folder, folders, files in os.walk(top):
        for path in [folder, *(os.path.join(folder, name) for name in folders + files)]:
            found = os.lstat(path)
            data = os.readlink(path) if stat.S_ISLNK(found.st_mode) else None
            if stat.S_ISREG(found.st_mode):
                data = hashlib.sha256(open(path, "rb").read()).hexdigest(), found.st_mtime_ns
            names = os.listxattr(path, follow_symlinks=False)
            attributes = {name: os.getxattr(path, name, follow_symlinks=False).hex() for name in names}
            state[path] = [oct(found.st_mode), found.st_uid, found.st_gid, data, attributes]
state["sysctls"] = lines("sysctl -a -r '^(fs.suid|fs.protected|kernel.k|kernel.mod|net.ipv4.conf.all)'")
state["mounts"] = lines("findmnt -rno TARGET,OPTIONS | grep -vE '^/(run|proc)/'")
state["packages"] = lines("dpkg-query -W -f '${Package} ${Version} ${Status}\n'")
state["units"] = lines("systemctl list-units -t service --state=running,failed --plain --no-legend | "
                       "cut -d ' ' -f 1 | grep -vE '@|^(dbus|systemd-)'")
print(json.dumps(state))
"""


def on_live(script):
    """A part of a fix that does nothing where the plan is rehearsed."""
    return f"if [ -d /run/systemd/system ]; then\n{script}\nfi\n"


def step(name, harm="", **more):
    return nights.switch(name, fix=nights.enable(name) + (on_live(harm) if harm else ""), **more)


def allow(*names):
    Path("site.toml").write_text(
        "".join(f"[[allow]]\nrule = '{name}'\nreason = 'Agreed.'\n" for name in names)
    )


def rehearse(*rules, prepare=None, release="bookworm"):
    """Write content.xml and plan.toml, from a run on a folder whose history is then put aside."""
    nights.content(*rules)
    with roots.overlay(release, Path("twin")) as twin:
        if prepare:
            roots.run_isolated(twin, prepare, check=True)
        nights.configure(nights.folder_target(twin, "twin"), workers=("vendor",))
        assert set(nights.outcomes(nights.run("--db", "twin.db")).values()) == {"fixed"}
        planned = spawn("plan", out="plan.toml", db="twin.db")
        assert planned.code == 0, planned.err


def apply(*arguments, timeout=1500):
    """Return the exit code, and the line of each step by its rule's short name."""
    ran = spawn("apply", "plan.toml", "--json", "-v", *arguments, timeout=timeout)
    print(ran.err, ran.out, file=sys.stderr)
    return ran.code, steps_in(ran.out)


def steps_in(out):
    lines = [json.loads(line) for line in out.splitlines()]
    return {line.get("rule", "error").removeprefix(nights.full("")): line for line in lines}


def outcomes(applied):
    code, steps = applied
    return code, {rule: line.get("outcome") or line["error"]["code"] for rule, line in steps.items()}


@contextmanager
def applying(*arguments):
    """`apply` in the background. Whatever is left of it at the end is killed."""
    command = [*HARNESS, "apply", "plan.toml", "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    out, _ = process.communicate(timeout=900)
    return process.returncode, steps_in(out)


class LiveHost:
    """The harness is told of no snapshots."""

    def __init__(self, lab):
        self._ssh = ["ssh", "-F", str(lab.ssh_config), "-o", "ControlPath=none", "-o", "ConnectTimeout=20"]
        self._ssh += ["-o", "BatchMode=yes", "-o", "ServerAliveInterval=5", "lab"]
        self.target = (
            f"[[target]]\nname = 'live'\nhost = 'lab'\nssh_config = {json.dumps(str(lab.ssh_config))}\n"
            "health.check = [{unit = 'nginx'}, {name = 'app', command = 'test ! -e /etc/broken'}]\n"
        )

    def configure(self, more="", confirm_timeout=40):
        nights.configure(
            self.target + more, f"apply.confirm_timeout = {confirm_timeout}\nrun.fix_timeout = 120"
        )

    def run(self, script):
        """As root, on a new login."""
        command = [*self._ssh, "sudo -n bash"]
        return subprocess.run(command, input=f"{{\n{script}\n}}", capture_output=True, text=True, timeout=600)

    def sh(self, script):
        done = self.run(f"set -e\n{script}")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def wait_for(self, condition):
        nights.wait_until(
            lambda: (
                self.run(f"for _ in $(seq 40); do {condition} && exit; sleep .5; done; false").returncode == 0
            )
        )

    def wait_for_verdict(self):
        self.wait_for("! test -L /.remediation-harness/current")

    def describe(self, *folders):
        state = json.loads(self.sh(f"python3 - /etc {' '.join(folders)} <<'END'\n{_DESCRIBE}\nEND"))
        # While the guard waits for a caller who has gone, its own unit is still there.
        state["units"] = [unit for unit in state["units"] if "remediation-harness" not in unit]
        return {path: facts for path, facts in state.items() if "remediation-harness" not in path}

    def boot_id(self):
        return self.sh("cat /proc/sys/kernel/random/boot_id")


def package(name, depends="", prerm=""):
    """A script that builds and installs a package, with its archive where apt keeps those."""
    return f"""
(cd /run; mkdir -p {name}/DEBIAN {name}/usr/share/{name}; touch {name}/usr/share/{name}/data
printf '%s: %s\\n' Package {name} Version 1 Architecture all Maintainer - Description - >{name}/DEBIAN/control
[ -z '{depends}' ] || echo 'Depends: {depends}' >>{name}/DEBIAN/control
printf '#!/bin/sh\\n%s\\n' '{prerm or ":"}' >{name}/DEBIAN/prerm; chmod 755 {name}/DEBIAN/prerm
mkdir -p /var/cache/apt/archives; dpkg-deb --build {name} /var/cache/apt/archives/{name}_1_all.deb
dpkg --install /var/cache/apt/archives/{name}_1_all.deb)
"""
