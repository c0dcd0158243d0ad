import re

import pytest

from harness.shell import VERSION, approach_of

APPEND = "echo 'A no' >> /etc/f"
EDIT = "sed -i 's/^A.*/A no/' /etc/f"
DOCUMENT = "cat > /etc/f <<EOF\nA no\nEOF"

# Each group is one approach, spelled in several ways. No two groups are the same approach.
GROUPS = [
    [
        APPEND,
        f"#!/usr/bin/env bash\r\n# Again.\r\nset -euo pipefail\r\n{APPEND} # now\r\nexit 0\r\n",
        f"\ufeff#!/bin/sh\n{APPEND}",
        ">> /etc/f echo 'A no'",
        "echo >>/etc/f 'A no'",
        "echo A >> /etc/f no",
        "echo A\\ no 1>>/etc/f 2>/dev/null",
        "ec\\\nho \\\n  A' '\"no\" >> /etc//./f",
        "echo $'A\\x20no' >> '/etc/'f",
        "true\n\\echo 'A no' >> /etc/f",
        "/bin/echo -e 'A no' >> /etc/f || true",
        'k=A v=no; f=/etc/f; echo "$k ${v}" >> $f',
        "readonly D=/etc; export L='A no'; echo $L >> \"${D}/f\"",
        "F=${1:-/etc/f}; echo 'A no' >> \"$F\"",
        ': "${F:=/etc/f}"; echo \'A no\' >> "$F"',
        "f=/etc/f.x; echo 'A no' >> \"${f%.x}\"",
        'a=(A no); echo "${a[@]}" >> /etc/f',
        'l=`echo A` m=`echo no`; echo "$l $m" >> "$(dirname /etc/g)/f"',
        "cd /etc || exit 1\necho 'A no' >> ./f",
        "(cd /var); pushd /etc >/dev/null && echo 'A no' >> f; popd",
        f"grep -q '^A' /etc/f || {APPEND}",
        f"grep -q '^A' /etc/f || {APPEND} && echo done",
        f"if ! grep -qx 'A no' /etc/f; then\n  {APPEND}\nelse\n  echo 'already set' >&2\nfi",
        f"[ \"$(id -u)\" == 0 ] || {{ echo 'not root'; exit 1; }}\n[[ -f /etc/f ]] && {APPEND}",
        f"{APPEND}; sshd -t && sshd -T | grep -i a; systemctl status ssh --no-pager; sysctl kernel.x",
        f"printf 'Fixing\\n'; {APPEND}; logger -t fix done; echo done | tee -a /var/log/fix.log",
        f"exec > /var/log/fix.log 2>&1; {APPEND}; sleep 1; cat /etc/f > /tmp/seen; ls -l /etc/f",
        f"cp -a /etc/f /etc/f.orig; {APPEND}",
        f"cp /etc/f{{,.bak}} && {APPEND}",
        f"cp /etc/f /var/lib/f.rpmsave; cp /etc/f /var/lib/f-; {APPEND}",
        f"cp /etc/f /etc/f~; cat /etc/f > /etc/f.$(date +%F); {APPEND}",
        f"mkdir -p /root/backup; cp -p /etc/f /root/backup/; chmod 700 /root/backup; {APPEND}",
        f"tar czf /root/etc-backup.tgz /etc; cp /etc/f /root/; {APPEND}",
        f"b=/etc/f.$$; cp /etc/f $b; {APPEND}; sshd -t || {{ mv $b /etc/f; exit 1; }}; rm -f $b",
        f'sudo sh -c "{APPEND}"',
        f"sudo -u root bash -e <<'EOF'\n{APPEND}\nEOF",
        f'eval "{APPEND}"',
        f"sudo -i <<EOF\n{APPEND}\nEOF",
        f"cp /etc/f /etc/f.before-fix; cp /etc/f $HOME/f.1; {APPEND}",
        "IFS=,; l='A no,/etc/f'; set -- $l; echo \"$1\" >> $2",
        'add() { local l=$1; shift; echo "$l" >> "$1"; }\nmain() { add \'A no\' /etc/f; }\nmain "$@"',
        'run() { echo "+ $*" >&2; "$@"; }; run echo A no >> /etc/f',
        f"unused() {{ rm /etc/g; }}; {APPEND}",
        "for f in /etc/f; do echo 'A no' >> $f; done",
        "{ echo 'A no'; } >> /etc/f",
        "exec 3>>/etc/f; echo 'A no' >&3; exec 3>&-",
        f"{APPEND}\nexit 0\nrm /etc/g",
        f'if [ $EUID -ne 0 ]; then SUDO=sudo; else SUDO=; fi; $SUDO sh -c "{APPEND}"',
        f'S=(); [ $EUID = 0 ] || S=(sudo -E); "${{S[@]}}" sh -c "{APPEND}"',
        f'if [ "$EUID" -ne 0 ]; then exec sudo "$0" "$@"; fi; {APPEND}',
        f'[ $EUID -eq 0 ] || exec sudo bash -e "$0" "$@"; {APPEND}',
        f"exec > >(tee -a /var/log/fix.log) 2>&1; {APPEND}",
        f"{{ {APPEND}; }} > >(tee -a /var/log/fix.log) 2> >(logger)",
        f"{APPEND}; chronyc -n sources -v; chronyc tracking; ntpq -pn",
        "read -r k v <<< ' A  no'; echo \"$k $v\" >> /etc/f",
        f"mkdir -m 700 /tmp/w; cp /etc/f /tmp/w/f; {APPEND}",
    ],
    ["echo 'A  no' >> /etc/f", "v='A  no'; echo \"$v\" >> /etc/f"],
    ["echo -n 'A no' >> /etc/f"],
    ["IFS=: read -r k v <<< 'A no'; echo \"$k $v\" >> /etc/f"],
    [f"{APPEND}; chronyc makestep"],
    [f'{APPEND}; bash "$(dirname "$0")/more.sh"'],
    [f"mkdir -m 000 /tmp/inst; {APPEND}"],
    ["mkdir -m 000 /tmp/inst", "[ -d /tmp/inst ] || mkdir -p --mode 0 /tmp/inst"],
    ["mkdir /tmp/inst; chmod 000 /tmp/inst"],
    ["mkdir -m 000 /var/tmp/inst"],
    ["echo 'A no' > /etc/f", "echo 'A no' >| /etc/f"],
    ["echo 'A no' >> f"],
    ["cd /var; echo 'A no' >> f"],
    ["echo 'A no' >> /etc/f.bak"],
    ["printf 'A no\\n' >> /etc/f", "printf '%s %s\\n' A no >> /etc/f"],
    [
        "echo 'A no' | tee -a /etc/f",
        "echo A no | sudo /usr/bin/tee --append /etc/f > /dev/null",
        "echo A no > >(tee -a /etc/f)",
    ],
    [
        "echo a >> /etc/f; echo b >> /etc/f",
        "{ echo a; echo b; } >> /etc/f",
        "for x in a b; do echo $x; done >>/etc/f",
    ],
    ["echo b >> /etc/f; echo a >> /etc/f"],
    [
        EDIT,
        "sed -i.bak -e 's|^A.*|A no|' /etc/f",
        "sed -i.orig 's/^A.*/A no/;' /etc/f && rm /etc/f.orig",
        "LC_ALL=C command sed --expression='s/^A.*/A no/' --in-place -- /etc/f",
        "sudo -E env LANG=C /bin/sed 's/^A.*/A no/' -i /etc/f",
        'SED=$(command -v sed); timeout 5 $SED -i "s/^A.*/A no/" /etc/f',
    ],
    ["sed -Ei 's/^A.*/A no/' /etc/f", "sed -i -r 's/^A.*/A no/' /etc/f"],
    ["sed -i 's/^A.*/A no/g' /etc/f"],
    ["sed -i -e /A/d -e '$a A no' /etc/f", "sed -i '/A/d; $ a\\A no' /etc/f"],
    ["sed -i -e '$a A no' -e /A/d /etc/f"],
    [f"grep -q A /etc/f && {EDIT} || {APPEND}", f"if grep -q A /etc/f; then {EDIT}; else {APPEND}; fi"],
    [
        DOCUMENT,
        "cat <<-'END' >/etc/f\n\tA no\n\tEND\n",
        "v=no\ncat << X > /etc/f # it's short\nA $v\nX",
        "<<\\EOF cat - >/etc/f\nA no\nEOF",
        "cat > /etc/f <<< 'A no'",
    ],
    [
        f"{DOCUMENT}\nsysctl -p",
        "cat <<EOF > /etc/f; sysctl -p\nA no\nEOF",
        "cat <<E >/etc/f && sysctl -qp\nA no\nE",
    ],
    ["v=no\ncat > /etc/f <<'EOF'\nA $v\nEOF", "cat > /etc/f <<EOF\nA \\$v\nEOF"],
    ["cat > /etc/f <<EOF\n A no\nEOF"],
    ["cat > /etc/f <<EOF\n# note\nA no\nEOF"],
    ['cat > /etc/f <<EOF\nEOFX\n EOF\n"it\'s"\nEOF', 'x=it; cat > /etc/f <<E\nEOFX\n EOF\n"$x\'s"\nE'],
    [
        "grep -v A /etc/f > /tmp/a; mv /tmp/a /etc/f",
        't=$(mktemp); trap \'rm -f "$t"\' EXIT; grep -v A /etc/f > "$t" && mv -f "$t" /etc/f',
        "grep -v A /etc/f > /etc/f.new; mv /etc/f.new /etc/f",
        "d=`mktemp -d`; grep -v A /etc/f > $d/f; mv $d/f /etc/f; rm -rf $d",
        "mkdir -p /tmp/w; grep -v A /etc/f > /tmp/w/x; mv /tmp/w/x /etc/f; rmdir /tmp/w",
        "rm -f /tmp/a.$$; grep -v A /etc/f > /tmp/a.$$; mv /tmp/a.$$ /etc/f",
        "mkdir -p /tmp/w; cd /tmp/w; grep -v A /etc/f > x; mv x /etc/f",
    ],
    ["grep -v B /etc/f > /tmp/a; mv /tmp/a /etc/f"],
    ["grep -v A /etc/f | sort > /tmp/a; mv /tmp/a /etc/f"],
    [
        "awk '!/A/' /etc/f > /tmp/a; cat /tmp/a > /etc/f",
        "awk '!/A/' /etc/f > /var/tmp/b; cat /var/tmp/b > /etc/f; rm /var/tmp/b",
    ],
    ["cp /etc/f /etc/f.bak; sed /A/d /etc/f.bak > /etc/f", "cp /etc/f /tmp/x; sed /A/d /tmp/x > /etc/f"],
    [
        "cp /etc/f /tmp/a; sed -i /A/d /tmp/a; cp /tmp/a /etc/f",
        "cp /etc/f /tmp/b; sed -i /A/d /tmp/b; cp /tmp/b /etc/f",
    ],
    ["cp /etc/f /tmp/a; sed -i /B/d /tmp/a; cp /tmp/a /etc/f"],
    ["echo a > /tmp/a; chmod 600 /tmp/a; mv /tmp/a /etc/f"],
    ["echo a > /tmp/a; chmod 644 /tmp/a; mv /tmp/a /etc/f"],
    ["echo a > /tmp/1.conf; mv /tmp/1.conf /etc/a/", "echo a > /tmp/x; mv /tmp/x /etc/a/1.conf"],
    ["echo a > /tmp/2.conf; mv /tmp/2.conf /etc/a/"],
    ["mkdir /tmp/w; echo a > /tmp/w/1; cp /tmp/w/* /etc/a/"],
    ["mkdir /tmp/w; echo a > /tmp/w/2; cp /tmp/w/* /etc/a/"],
    ["echo 'rm /a' > /tmp/s; chmod +x /tmp/s; /tmp/s", "cd /tmp; echo 'rm /a' > t; chmod +x t; ./t"],
    ["echo 'rm /b' > /tmp/s; chmod +x /tmp/s; /tmp/s"],
    ["echo a > /etc/1; sysctl -p /etc/1 || rm /etc/1"],
    ["echo a > /etc/2; sysctl -p /etc/2 || rm /etc/2"],
    ["cp /etc/f /etc/f.new; sed -i /A/d /etc/f.new; test -s /etc/f.new && mv /etc/f.new /etc/f"],
    ["echo $(</etc/a) > /etc/f", "echo $(cat /etc/a) > /etc/f"],
    ["mv /etc/f /etc/f.bak", "mv /etc/f /etc/f.orig"],
    ["cp /etc/f.bak /etc/f"],
    ["rm /etc/f.bak"],
    ["rm /etc/g.bak"],
    ["cp /etc/issue /etc/issue.net"],
    ["cp /usr/share/a.conf /etc/a.d/99-original.conf"],
    ["cp /usr/share/a.conf /etc/a.d/00-pre-login.conf"],
    ["cp /etc/f /etc/a.d/50-copy.conf"],
    ["echo a > /tmp/root/etc/f"],
    ["echo a > /tmp/root/etc/g"],
    ["chmod 1777 /tmp"],
    ["chmod 600 /var/log/a.log"],
    [": > /var/log/a.log", "> /var/log/a.log"],
    ["chmod -R 600 /etc/f", "chmod 0600 --recursive -v /etc/f"],
    ["chmod -x /etc/f"],
    ["chmod -w /etc/f"],
    ["chmod 600 /etc/f /etc/g", "chmod 600 /etc/{f,g}", "for f in f g; do chmod 600 /etc/$f; done"],
    ["rm -rf /etc/d", "rm -f -R /etc/d/", "rm --recursive --force -- /etc/d"],
    ["install -m 600 -o root /a /b", "install --owner=root -m0600 /a /b"],
    ["chage -M 60 -m 1 bob", "chage --mindays 1 --maxdays=60 bob"],
    ["chage -M 1 -m 60 bob"],
    [
        "apt-get install -y aide",
        "DEBIAN_FRONTEND=noninteractive apt-get -qq --yes install aide >/tmp/out 2>&1",
    ],
    ["dnf install -y aide", "rpm -q aide || dnf -y install aide"],
    [
        "systemctl enable --now a",
        "systemctl --now -q enable a.service",
        "trap 'systemctl enable a --now' EXIT",
    ],
    ["systemctl enable a"],
    ["sysctl -w a.b=1", "sysctl a.b=1"],
    ["mount -o remount,nodev /tmp", "mount /tmp -o nodev,remount"],
    ["tool -x 1 -y 2", "tool -y 2 -x 1"],
    ["tool -x 2 -y 1"],
    ["tool -a -b file", "/opt/bin/tool -ba file"],
    ["A=1 tool", "env A=1 tool"],
    ["A=2 tool"],
    ["sudo -u gdm tool", "sudo -Hu gdm -- tool"],
    ["tool"],
    ["iptables -A INPUT ! -s a -d b -j DROP"],
    ["iptables -A INPUT -s a ! -d b -j DROP"],
    ["find /etc -name a -exec chmod 600 {} +", "find /etc -name 'a' -exec /bin/chmod 0600 '{}' \\;"],
    ["find /etc -name b -exec chmod 600 {} +"],
    ["find /etc -name a -delete"],
    ["find /etc -name a | xargs rm", "find /etc -name a | sudo xargs -r rm -f"],
    [
        "for u in $(cut -d: -f1 /etc/p); do passwd -l $u; done",
        "for x in `cut -f 1 -d ':' /etc/p`; do passwd --lock \"$x\"; done",
    ],
    ["for u in $(cut -d: -f2 /etc/p); do passwd -l $u; done"],
    ["while read a b; do rm $a; done < /etc/p", 'cat /etc/p | while IFS= read -r x y; do rm "$x"; done'],
    ["while read a b; do rm $b; done < /etc/p"],
    ["while read a b; do rm $a; done < /etc/q"],
    ["if [ -f /a ]; then v=1; else v=2; fi; echo $v > /etc/f"],
    ["if [ -f /a ]; then v=3; else v=2; fi; echo $v > /etc/f"],
    ["n=5; echo $((n * 60)) > /etc/f", "m=5; echo $(( $m*60 )) > /etc/f"],
    ["n=6; echo $((n * 60)) > /etc/f"],
    ["umask 077; echo a > /etc/f"],
    ["echo a > /etc/f"],
    ["awk '{print > \"/etc/g\"}' /etc/f"],
    ["echo 'a:b' | chpasswd"],
    ["echo 'a:c' | chpasswd"],
    ["python3 -c 'print(1)'", 'sudo /usr/bin/python3 -c "print(1)"'],
    ["python3 - <<EOF\nopen('/etc/f', 'w')\nEOF"],
    ["python3 - <<EOF\nopen('/etc/g', 'w')\nEOF"],
    ["perl -pi -e 's/a/b/' /etc/f", "perl -i.bak -pe 's/a/b/' /etc/f"],
    ["#!/usr/bin/python3\nif a:\n    b()\nc()", "#!/usr/bin/env python3\n# Again.\nif a:\n    b()\n\nc()\n"],
    ["#!/usr/bin/python3\nif a:\n    b()\n    c()"],
    ["- name: a\n  lineinfile:\n    line: a b"],
    ["- name: a\n  lineinfile:\n    line: a  b"],
    ["if true; then rm /a", "# Broken.\nif  true ;  then rm /a\n"],
]


def fingerprint(script):
    return approach_of(script).fingerprint


@pytest.mark.parametrize(("plain", "respelled"), [(group[0], each) for group in GROUPS for each in group[1:]])
def test_a_respelling_is_the_same_approach(plain, respelled):
    assert fingerprint(respelled) == fingerprint(plain)


def test_another_tool_file_value_or_step_is_another_approach():
    seen = {}
    for script, *_ in GROUPS:
        assert approach_of(script), script
        assert seen.setdefault(fingerprint(script), script) == script


def test_a_fingerprint_carries_its_version():
    assert re.fullmatch(rf"{VERSION}:[0-9a-f]+", fingerprint(APPEND))


@pytest.mark.parametrize(
    "script",
    [
        "",
        "#!/bin/bash\n# Nothing yet.\nset -e\nexit 0",
        "echo 'rm /etc/f'",
        "sed 's/a/b/' /etc/f | grep b > /dev/null",
        "cp /etc/f /etc/f.bak",
        "t=$(mktemp); sshd -T > $t; grep a $t; rm $t",
        "fix() { rm /etc/f; }",
        "command -v rm; systemctl is-active a; service a status; auditctl -l; rpm -qa; mount | grep /tmp",
        "find / -perm -002 -exec ls -l {} +",
        "awk -F: '$3 > 999 {print $1}' /etc/passwd",
        ". /etc/os-release; apt-get -s install a; chage -l root; iptables -nL; visudo -cf /etc/sudoers",
    ],
)
def test_a_script_that_changes_nothing_has_no_approach(script):
    assert approach_of(script) is None


@pytest.mark.parametrize(
    ("script", "summary"),
    [
        (f"cp /etc/f /etc/f.bak; {APPEND}; systemctl restart ssh.service", "appends to /etc/f; restarts ssh"),
        ("grep -v A /etc/f > /tmp/a; mv /tmp/a /etc/f", "writes /etc/f"),
        ("chown root: /a; chmod 600 /a", "sets owner root: on /a; sets mode 0600 on /a"),
        ("apt-get update; apt-get purge -y a b c d", "runs apt-get update; purges a, b and 2 more"),
        ("sysctl -w a.b=1; sysctl --system", "sets a.b=1; runs sysctl --system"),
        ("rm $(find / -name a)", "deletes paths found at run time"),
        ("rm $'/a\\e[2J'", "deletes /a [2J"),
        ("#!/usr/bin/perl\nunlink 'a';", "perl code, compared as text"),
    ],
)
def test_the_summary_says_what_the_script_does(script, summary):
    assert approach_of(script).summary == summary


def test_the_summary_of_a_long_script_is_short():
    script = "".join(f"chmod {600 + n} /etc/{n}; rm /etc/a{n}; tool{n}\n" for n in range(100))
    assert len(approach_of(script).summary) < 200
