"""Real scans of a small folder with the fixtures' content, at chosen times."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.installed import installed
from tests.samples import OPENSCAP

PREFIX = "xccdf_org.example"
CIS = '<reference href="https://www.cisecurity.org/benchmark/debian_linux/">5.1.20</reference>'
CIS_CONTROL = '<reference href="https://www.cisecurity.org/controls/">11</reference>'
NIST = "http://nvlpubs.nist.gov/nistpubs/SpecialPublications/NIST.SP.800-53r4.pdf"
ONE_TRY = f'<refine-value idref="{PREFIX}_value_max_auth_tries" selector="one"/>'
ANY_AGE = "gate.max_age = '9999w'"
"""The fixtures grow older, and a site's scans are dated 2020."""
_TAILORING = f"""<Tailoring xmlns="http://checklists.nist.gov/xccdf/1.2" id="{PREFIX}_tailoring_site">
<version time="2020-01-01T00:00:00">1</version>
<Profile id="{PREFIX}_profile_{{profile}}" extends="{PREFIX}_profile_server">
<title>Site</title>
{{changes}}
</Profile></Tailoring>"""


def deselect(rule):
    return (
        f'<select idref="{PREFIX}_rule_{rule}" selected="false"/>\n'  # oscap may skip what follows at once.
    )


class Site:
    """A host that passes the rules on sshd and on /etc/crontab, and its content."""

    def __init__(self, host="web01"):
        self.host = host
        self.profile = "server"
        self.folder = Path(shutil.copytree(OPENSCAP / "content", f"site-{len(list(Path().glob('site-*')))}"))
        self.crontab = self.folder / "root/etc/crontab"
        self.sshd_config = self.folder / "root/etc/ssh/sshd_config"
        self.sshd_config.parent.mkdir(parents=True)
        self.sshd_config.write_text("PermitRootLogin no\nMaxAuthTries 4\nLogLevel VERBOSE\n")
        self.crontab.touch(mode=0o600)
        (self.folder / "root/etc/hostname").write_text(f"{host}\n")
        self.edit_content("<ident ", f"{CIS}{CIS_CONTROL}<ident ")
        self.edit_content("</Value>", '<value selector="one">1</value></Value>')

    def edit_content(self, old, new, file="benchmark.xml"):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def cite(self, rule, *references, href=NIST):
        text = (self.folder / "benchmark.xml").read_text()
        start = re.search(rf'(?s)_rule_{rule}".*?</title>(\s*<description>.*?</description>)?', text)[0]
        self.edit_content(
            start, start + "".join(f'<reference href="{href}">{each}</reference>' for each in references)
        )

    def scan(self, day, *options, tailoring=None, profile="site"):
        """The ARF, dated that day of January 2020. The XCCDF results are beside it, as `.xccdf`."""
        if tailoring is None:
            profile = self.profile
        else:
            (self.folder / "tailoring.xml").write_text(_TAILORING.format(profile=profile, changes=tailoring))
            options += ("--tailoring-file", "tailoring.xml")
        arf = self.folder.absolute() / f"day-{day}.xml"
        outputs = ["--results-arf", arf, "--results", arf.with_suffix(".xccdf")]
        oscap = installed("oscap", "apt-get install openscap-scanner")
        command = [oscap, "xccdf", "eval", "--profile", f"{PREFIX}_profile_{profile}", *options, *outputs]
        offline = {"OSCAP_PROBE_ROOT": str(arf.with_name("root")), "OSCAP_EVALUATION_TARGET": self.host}
        done = subprocess.run(
            [*command, "benchmark.xml"], cwd=self.folder, env=os.environ | offline, capture_output=True
        )
        assert done.returncode in (0, 2), done.stderr
        for file in (arf, arf.with_suffix(".xccdf")):
            file.write_bytes(dated(file.read_bytes(), f"2020-01-{day:02}T03:00:00+00:00"))
        return arf


def dated(results, time):
    return re.sub(rb'end-time="[^"]*"', f'end-time="{time}"'.encode(), results)
