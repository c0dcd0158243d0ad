"""`harness run` on the lab or a root folder, with a content of a few rules that scans in a second."""

import gzip
import json
import lzma
import sqlite3
import subprocess
import time
import zlib
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from xml.sax.saxutils import escape

from harness.store.database import Database
from tests.command import HARNESS, spawn

OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
CIS = "https://www.cisecurity.org/benchmark/example/"

INSTALL_GATE = """
cd /run; mkdir -p gate/DEBIAN gate/usr/share/gate gate/etc; touch gate/usr/share/gate/data gate/etc/gate
echo /etc/gate >gate/DEBIAN/conffiles
printf '%s: %s\\n' Package gate Version 1 Architecture all Maintainer - Description - >gate/DEBIAN/control
dpkg-deb --build gate && dpkg --install gate.deb
"""


def full(name):
    return f"xccdf_org.example_rule_{name}"


def switch(name, **more):
    """A rule that wants the line `enabled yes` in /etc/NAME.conf. Its vendor fix writes that."""
    return {
        "name": name,
        "file": f"/etc/{name}.conf",
        "pattern": "^enabled yes$",
        "fix": enable(name),
        **more,
    }


def enable(name):
    return f"echo 'enabled yes' > /etc/{name}.conf\n"


def content(*rules, profile=None):
    """Write content.xml, a data stream.

    A rule is a dict with `name`, `file` and `pattern`, and perhaps `value` (what the pattern's group must
    be), `fix`, `severity`, `cis`, `sysctl` (a key whose running value must be `value` too) and `needs` (a
    rule that must pass for this one to apply). With `package` in place of `file`, it wants that installed.
    """
    parts = dict.fromkeys(("platforms", "rules", "definitions", "tests", "objects", "states"), "")
    numbers = {rule["name"]: number for number, rule in enumerate(rules, start=1)}
    for rule in rules:
        for part, text in _markup(rule, numbers[rule["name"]], numbers.get(rule.get("needs"))):
            parts[part] += text + "\n"
    sections = "".join(f"<{part}>{parts[part]}</{part}>" for part in list(parts)[2:] if parts[part])
    Path("oval.xml").write_text(
        f"""<oval_definitions xmlns="{OVAL}" xmlns:ind="{OVAL}#independent" xmlns:unix="{OVAL}#unix"
          xmlns:linux="{OVAL}#linux" xmlns:oval="http://oval.mitre.org/XMLSchema/oval-common-5"><generator>
          <oval:schema_version>5.11.2</oval:schema_version><oval:timestamp>2026-01-01T00:00:00</oval:timestamp>
        </generator>{sections}</oval_definitions>"""
    )
    profiles = (
        f'<Profile id="xccdf_org.example_profile_{profile}"><title>p</title></Profile>' if profile else ""
    )
    Path("xccdf.xml").write_text(
        f"""<Benchmark xmlns="http://checklists.nist.gov/xccdf/1.2"
          id="xccdf_org.example_benchmark_night" resolved="1"><status>draft</status>
        <version>1</version>{profiles}{parts["rules"]}</Benchmark>"""
    )
    subprocess.run(["oscap", "ds", "sds-compose", "xccdf.xml", "content.xml"], check=True)
    if parts["platforms"]:
        Path("cpe-oval.xml").write_text(Path("oval.xml").read_text())
        dictionary = f'<cpe-list xmlns="http://cpe.mitre.org/dictionary/2.0">{parts["platforms"]}</cpe-list>'
        Path("night-cpe-dictionary.xml").write_text(dictionary)
        subprocess.run(["oscap", "ds", "sds-add", "night-cpe-dictionary.xml", "content.xml"], check=True)


def _markup(rule, number, needed):
    def id_(kind, suffix=""):
        return f"oval:night:{kind}:{number}{suffix}"

    def probe(prefix, kind, suffix, entities, field):
        state = f'<{prefix}:state state_ref="{id_("ste", suffix)}"/>' if "value" in rule else ""
        inner = {
            "test": f'<{prefix}:object object_ref="{id_("obj", suffix)}"/>{state}',
            "object": entities,
            "state": state and f"<{prefix}:{field}>{rule['value']}</{prefix}:{field}>",
        }
        for (part, body), short in zip(inner.items(), ("tst", "obj", "ste"), strict=True):
            more = ' check="all" comment="test"' if part == "test" else ""
            tag = f"{prefix}:{kind}_{part}"
            yield f"{part}s", body and f'<{tag} id="{id_(short, suffix)}" version="1"{more}>{body}</{tag}>'

    if "package" in rule:
        tests = [*probe("linux", "dpkginfo", "", f"<linux:name>{rule['package']}</linux:name>", "evr")]
    else:
        text = (
            f'<ind:filepath>{rule["file"]}</ind:filepath><ind:pattern operation="pattern match">'
            f'{escape(rule["pattern"])}</ind:pattern><ind:instance datatype="int">1</ind:instance>'
        )
        tests = [*probe("ind", "textfilecontent54", "", text, "subexpression")]
    criteria = f'<criterion test_ref="{id_("tst")}"/>'
    if "sysctl" in rule:
        tests += probe("unix", "sysctl", "000", f"<unix:name>{rule['sysctl']}</unix:name>", "value")
        criteria += f'<criterion test_ref="{id_("tst", "000")}"/>'
    yield from ((part, markup) for part, markup in tests if markup)
    yield (
        "definitions",
        f"""<definition class="compliance" id="{id_("def")}" version="1">
        <metadata><title>{rule["name"]}</title><description/></metadata><criteria>{criteria}</criteria>
        </definition>""",
    )
    if needed:
        yield (
            "platforms",
            f"""<cpe-item name="cpe:/a:example:p{number}"><title>p</title>
            <check system="{OVAL}" href="cpe-oval.xml">oval:night:def:{needed}</check></cpe-item>""",
        )
    cis = f'<reference href="{CIS}">{rule["cis"]}</reference>' if "cis" in rule else ""
    platform = f'<platform idref="cpe:/a:example:p{number}"/>' if needed else ""
    fix = f'<fix system="urn:xccdf:fix:script:sh">{escape(rule["fix"])}</fix>' if rule.get("fix") else ""
    yield (
        "rules",
        f"""<Rule id="{full(rule["name"])}" selected="true" severity="{rule.get("severity", "unknown")}">
        <title>{rule["name"]}</title>{cis}
        {platform}{fix}<check system="{OVAL}"><check-content-ref href="oval.xml" name="{id_("def")}"/></check>
        </Rule>""",
    )


def target(lab, name="lab", table="[target]", snapshots=None):
    """The config of one VM, with nginx as its application."""
    qmp = f"kind = 'qmp'\nsocket = {json.dumps(str(lab.target.snapshots.socket))}"
    ssh = f"name = '{name}'\nhost = 'lab'\nssh_config = {json.dumps(str(lab.ssh_config))}"
    check = "health.check = [{unit = 'nginx'}]"
    return f"{table}\n{ssh}\n{check}\n[target.snapshots]\n{snapshots or qmp}\n"


def folder_target(root, name="image", table="[target]", more=""):
    """Its application is healthy until there is an /etc/broken."""
    check = "health.check = [{name = 'app', command = 'test ! -e /etc/broken'}]"
    return f"{table}\nname = '{name}'\nroot = {json.dumps(str(root))}\n{check}\n{more}\n"


def configure(targets, more="", workers=("scripts", "vendor")):
    """Write harness.toml for content.xml."""
    Path("fixes").mkdir(exist_ok=True)
    ladder = "".join(
        f"[[worker]]\nkind = '{kind}'\n" + ("folder = 'fixes'\n" if kind == "scripts" else "")
        for kind in workers
    )
    Path("harness.toml").write_text(f"{more}\n{targets}{ladder}[scan]\ncontent = 'content.xml'\n")


def scripts(name, *texts):
    """Give the scripts worker these fixes for a rule."""
    Path("fixes", name).mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(texts, start=1):
        Path("fixes", name, f"{number}.sh").write_text(text)


def run(*arguments, code=0):
    """A whole run, and its events."""
    ran = spawn("run", "--json", *arguments, timeout=1500)
    assert (ran.code, ran.err) == (code, ""), ran.out[-3000:]
    return [json.loads(line) for line in ran.out.splitlines()]


@contextmanager
def running(*arguments, harness=HARNESS):
    """A run in the background. Whatever is left of it at the end is killed."""
    with subprocess.Popen(
        [*harness, "run", "--json", *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, **members):
    """Read events up to the first that has these members."""
    seen = []
    for line in process.stdout:
        seen.append(event := json.loads(line))
        if members.items() <= event.items():
            return seen
    raise AssertionError(f"the run ended without {members}: {seen[-5:]}")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def run_up_to_closing():
    """A run without its closing reboot, which takes a minute and is tested elsewhere."""
    with running() as process:
        return wait_for(process, event="diverging", purpose="the closing reboot")


def let_pass(time):
    """Make every event in the history that much older, as in `7 days`."""
    with closing(sqlite3.connect(".harness/history.db")) as history, history:
        history.execute("DROP TRIGGER IF EXISTS events_no_update")
        history.execute("UPDATE events SET time = strftime('%Y-%m-%dT%H:%M:%f+00:00', time, ?)", [f"-{time}"])


def attempts(name=None):
    return spawn("history", "--json", *(["--rule", name] if name else [])).json["attempts"]


def delta(name):
    with Database(".harness/history.db") as database, database.read() as history:
        return history.delta_of(history.accepts(None, history.rules.lookup(name))[-1])


def modes(name):
    return [attempt["mode"] for attempt in attempts(name)]


def outcomes(events):
    """How these events leave each rule, by short name."""
    ended = {event["rule"]: event["outcome"] for event in events if event.get("event") == "rule_ended"}
    ended = next((event["outcomes"] for event in events if event.get("event") == "finished"), ended)
    return {rule.removeprefix(full("")): outcome for rule, outcome in ended.items()}


def stored_bytes():
    """Every value in the history, unpacked."""
    with closing(sqlite3.connect(".harness/history.db")) as history:
        for (table,) in history.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for value in (value for row in history.execute(f"SELECT * FROM {table}") for value in row):
                yield _unpacked(value) if isinstance(value, bytes) else str(value).encode()


def _unpacked(blob):
    for unpack in (lzma.decompress, gzip.decompress, zlib.decompress):
        with suppress(lzma.LZMAError, OSError, zlib.error):
            return unpack(blob)
    return blob
