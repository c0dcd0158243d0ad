"""Write a benchmark of our own, scan a scratch folder with the real oscap, and read what it says."""

import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from harness.core.explanation import Cause
from harness.explain.render import explanation_of
from harness.scap.results import read_results
from harness.shell import changes_of
from tests.installed import installed

OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
FAMILIES = {"file": "unix", "sysctl": "unix", "uname": "unix", "password": "unix", "partition": "linux"}
FAMILIES |= dict.fromkeys(("dpkginfo", "systemdunitproperty", "systemdunitdependency"), "linux")
FAMILIES |= dict.fromkeys(("inetlisteningservers", "selinuxboolean", "selinuxsecuritycontext"), "linux")
FAMILIES["symlink"] = "unix"


def tag(name, /, *children, **attributes):
    listed = "".join(f" {key}={quoteattr(str(value))}" for key, value in attributes.items())
    # oscap's reader loses its place, and can crash, where no whitespace parts two elements.
    body = "".join(f"\n{child}\n" if child.startswith("<") else child for child in children)
    return f"<{name}{listed}>{body}</{name}>" if body else f"<{name}{listed}/>"


def field(name, value="", operation="equals", **attributes):
    return tag(name, escape(str(value)), operation=operation, **attributes)


def matching(name, pattern):
    return field(name, pattern, "pattern match")


def number(name, value="", operation="equals", **attributes):
    return field(name, value, operation, datatype="int", **attributes)


def bits(**values):
    return [field(name, str(value).lower(), datatype="boolean") for name, value in values.items()]


def all_of(*children, **attributes):
    return tag("criteria", *children, operator="AND", **attributes)


def any_of(*children, **attributes):
    return tag("criteria", *children, operator="OR", **attributes)


def negated(child):
    return child.replace(" ", ' negate="true" ', 1)


class Content:
    """Each method adds one OVAL element and returns what refers to it."""

    def __init__(self):
        self._sections = defaultdict(list)
        self._values = {}
        self._other_rules = []
        self._platforms = []
        self._twin_value = None

    def _add(self, section, suffix, name, *children, stem="own", **attributes):
        id_ = f"oval:{stem}:{suffix}:{len(self._sections[section]) + 1}"
        self._sections[section].append(tag(name, *children, id=id_, version=1, **attributes))
        return id_

    def _typed(self, section, suffix, kind, *children, **attributes):
        family = f"{OVAL}#{FAMILIES.get(kind, 'independent')}"
        return self._add(section, suffix, f"{kind}_{section[:-1]}", *children, xmlns=family, **attributes)

    def object(self, kind, *fields):
        return self._typed("objects", "obj", kind, *fields)

    def state(self, kind, *fields, **attributes):
        return self._typed("states", "ste", kind, *fields, **attributes)

    def filter(self, kind, action, *fields, **attributes):
        return tag("filter", self.state(kind, *fields, **attributes), action=action, xmlns=OVAL)

    def union(self, kind, *objects):
        return self.object(kind, tag("set", *(tag("object_reference", item) for item in objects), xmlns=OVAL))

    def test(self, kind, object_, *fields, exists="at_least_one_exists", check="all", states=()):
        """The `fields` make one state. To bound a field from both sides, give whole `states`."""
        if fields:
            states = [self.state(kind, *fields)]
        children = [tag("object", object_ref=object_), *(tag("state", state_ref=state) for state in states)]
        id_ = self._typed("tests", "tst", kind, *children, check=check, check_existence=exists, comment="own")
        return tag("criterion", test_ref=id_)

    def lines(self, path, pattern, *, first_only=False):
        """A path that starts with `^` is a pattern."""
        where = matching("filepath", path) if path.startswith("^") else field("filepath", path)
        instance = number("instance", 1, "equals" if first_only else "greater than or equal")
        return self.object("textfilecontent54", where, matching("pattern", pattern), instance)

    def line_test(self, path, pattern, *fields, first_only=False, **options):
        return self.test(
            "textfilecontent54", self.lines(path, pattern, first_only=first_only), *fields, **options
        )

    def file_test(self, path, *fields, filters=(), **options):
        return self.test("file", self.object("file", field("filepath", path), *filters), *fields, **options)

    def setting(self, value, datatype="int"):
        """A value of the profile."""
        id_ = self._add("variables", "var", "external_variable", datatype=datatype, comment="own")
        self._values[id_] = value
        return id_

    def twin(self, value):
        """Put a rule first that runs the same definition with another value for the first setting."""
        self._twin_value = value

    def computed(self, step, datatype="string"):
        return self._add("variables", "var", "local_variable", step, datatype=datatype, comment="own")

    def definition(self, criteria, *, title="Own", stem="own", purpose="compliance"):
        metadata = tag("metadata", tag("title", title), tag("description", title))
        criteria = criteria if criteria.startswith("<criteria") else all_of(criteria)
        return self._add(
            "definitions", "def", "definition", metadata, criteria, stem=stem, **{"class": purpose}
        )

    def extend(self, criteria, *, rule=None, **options):
        id_ = self.definition(criteria, stem=rule or "helper", **options)
        self._other_rules += [self._rule(rule, id_, selected="false")] if rule else []
        return tag("extend_definition", definition_ref=id_)

    def add_rule(self, name, criteria, applies_if=None, fix=None):
        definition = self.definition(criteria, stem=name)
        script = tag("fix", fix, system="urn:xccdf:fix:script:sh") if fix else ""
        self._other_rules.append(self._rule(name, definition, self._platform(applies_if), script))

    def data_stream(self, folder):
        """Write the rules added so far as a data stream, and return its path."""
        self._write_files(folder, self._other_rules)
        (folder / "content.xml").write_text(_data_stream_of(folder))
        return folder / "content.xml"

    def _rule(self, name, definition, *children, negate="false", **attributes):
        exports = [
            tag("check-export", **{"export-name": id_, "value-id": f"xccdf_own_value_{index}"})
            for index, id_ in enumerate(self._values)
        ]
        reference = tag("check-content-ref", href="oval.xml", name=definition)
        check = tag("check", *exports, reference, system=OVAL, negate=negate) if definition else ""
        title = tag("title", f"Title of {name}")
        return tag("Rule", title, *children, check, id=f"xccdf_own_rule_{name}", **attributes)

    def _platform(self, applies_if):
        if applies_if is None:
            return ""
        id_ = self.definition(applies_if, purpose="inventory")
        fact = tag(
            "check-fact-ref",
            system=OVAL,
            href="cpe-oval.xml",
            description="The widget is there",
            **{"id-ref": id_},
        )
        name = f"widget{len(self._platforms) or ''}"
        test = tag("logical-test", fact, operator="AND", negate="false")
        self._platforms.append(tag("platform", test, id=name))
        return tag("platform", idref=f"#{name}")

    def _write(self, folder, criteria, name, applies_if, purpose, rule_options):
        definition = self.definition(criteria, purpose=purpose) if criteria else None
        rule = self._rule(name, definition, self._platform(applies_if), **rule_options)
        if self._twin_value is not None:
            rule = self._rule("twin", definition).replace("value_0", "value_twin") + rule
        self._write_files(folder, [*self._other_rules, rule])

    def _write_files(self, folder, rules):
        values = [
            tag("Value", tag("value", str(value)), id=f"xccdf_own_value_{index}")
            for index, value in enumerate(self._values.values())
        ]
        if self._twin_value is not None:
            values.append(tag("Value", tag("value", str(self._twin_value)), id="xccdf_own_value_twin"))
        platforms = tag("platform-specification", *self._platforms, xmlns="http://cpe.mitre.org/language/2.0")
        head = [tag("status", "draft"), platforms if self._platforms else "", tag("version", "1")]
        xccdf = {
            "xmlns": "http://checklists.nist.gov/xccdf/1.2",
            "id": "xccdf_own_benchmark_own",
            "resolved": 1,
        }
        (folder / "xccdf.xml").write_text(tag("Benchmark", *head, *values, *rules, **xccdf))
        common = {"xmlns": "http://oval.mitre.org/XMLSchema/oval-common-5"}
        version, time = (
            tag("schema_version", "5.11.1", **common),
            tag("timestamp", "2024-01-01T00:00:00", **common),
        )
        order = ("definitions", "tests", "objects", "states", "variables")
        sections = [tag(section, *self._sections[section]) for section in order if self._sections[section]]
        oval = tag("oval_definitions", tag("generator", version, time), *sections, xmlns=OVAL)
        (folder / "oval.xml").write_text(oval)
        if self._platforms:  # oscap reports their results only from a file of their own.
            (folder / "cpe-oval.xml").write_text(oval)

    def scan(
        self, criteria, files=None, *options, name="subject", applies_if=None, purpose="compliance", **rule
    ):
        """With no `files`, oscap reads this machine, for the probes that cannot work on a folder."""
        installed("oscap", "install openscap-scanner")
        folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self._write(folder, criteria, name, applies_if, purpose, rule)
        environment = dict(os.environ)
        if files is not None:
            environment["OSCAP_PROBE_ROOT"] = str(_fill(folder / "root", files))
        output = "--results" if "--results" in options else "--results-arf"
        flags = [option for option in options if option != output]
        command = ["oscap", "xccdf", "eval", *flags, output, "results.xml", "xccdf.xml"]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, errors="replace", timeout=60
        )
        assert done.returncode in (0, 2), done.stderr
        return Scan(folder / "results.xml", name)


class Scan:
    def __init__(self, path, name):
        self.path = path
        self.results = read_results(path)
        self.rule = self.results.find(name)

    def explained(self, fix=""):
        """Without the net that `explain` spreads, so that a fault fails the test."""
        explanation = explanation_of(self.results, self.rule, changes_of(fix) if fix else ())
        assert_fits(explanation.text)
        return explanation

    def finding(self, fix=""):
        (finding,) = self.explained(fix).findings
        return finding


def assert_fits(text):
    assert 0 < len(text) <= 1200
    assert len(text.splitlines()) <= 12


def _data_stream_of(folder):
    """`oscap ds sds-compose` would leave out the checks of the platforms."""

    def reference(name, *children):
        link = {"xlink:href": f"#scap_own_comp_{name}"}
        return tag("component-ref", *children, id=f"scap_own_cref_{name}", **link)

    def component(name, text):
        return tag("component", text, id=f"scap_own_comp_{name}", timestamp="2024-01-01T00:00:00")

    checks = sorted(path.name for path in folder.glob("*oval.xml"))
    uris = [tag("uri", name=name, uri=f"#scap_own_cref_{name}") for name in checks]
    catalog = tag("catalog", *uris, xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog")
    # OpenSCAP 1.3 finds those checks only in the catalog of a dictionary.
    item = tag("cpe-item", tag("title", "Own"), name="cpe:/a:own:own")
    texts = {name: (folder / name).read_text() for name in ["xccdf.xml", *checks]}
    texts["dictionary.xml"] = tag("cpe-list", item, xmlns="http://cpe.mitre.org/dictionary/2.0")
    stream = tag(
        "data-stream",
        tag("dictionaries", reference("dictionary.xml", catalog)),
        tag("checklists", reference("xccdf.xml", catalog)),
        tag("checks", *map(reference, checks)),
        id="scap_own_datastream_own",
        **{"scap-version": "1.2", "use-case": "OTHER"},
    )
    return tag(
        "data-stream-collection",
        stream,
        *(component(name, text) for name, text in texts.items()),
        id="scap_own_collection_own",
        xmlns="http://scap.nist.gov/schema/scap/source/1.2",
        **{"xmlns:xlink": "http://www.w3.org/1999/xlink", "schematron-version": "1.2"},
    )


def _fill(root, files):
    """A file is its text, or its text and mode."""
    root.mkdir()
    for name, content in files.items():
        text, mode = content if isinstance(content, tuple) else (content, 0o644)
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
    return root


def is_only_not_loaded(explanation):
    return {finding.cause for finding in explanation.findings if finding.option == 0} == {Cause.NOT_LOADED}
