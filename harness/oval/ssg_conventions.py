"""What we know of how the SCAP Security Guide writes its checks, beyond what OVAL itself says.

Nothing else in the project knows these habits. None of them names a rule, and content that does not share
them is still read rightly, only with less insight.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.config.answers import Answers
from harness.core.text import words_in
from harness.oval.variables import share_a_query
from harness.scap.oval import Definition, Entity, Filter, Object, OvalItem, OvalResult, Test

# Definitions have ids such as `oval:ssg-sshd_disable_root_login:def:1`, and those that only serve one of
# them have its name within their own. Any other definition that it extends is a guard, or another rule.


def is_helper_of(definition: Definition, owner: Definition | None) -> bool:
    if owner is None:
        return True
    return _name_of(owner) in _name_of(definition)


def _name_of(definition: Definition) -> str:
    name, _, _ = definition.id.removeprefix("oval:").partition(":")
    return name


# Most rules apply only to a machine, which the content tells from a container by the package of a kernel,
# or in older releases by the absence of the files that container engines leave.
_KERNEL_PACKAGE = re.compile(r"kernel(-core|-default|-default-base)?|linux-base|linux-image-.+")
_MACHINE = re.compile(r"(oval:ssg-|cpe:/a:)?(system_with_kernel|(installed_env_is_a_)?machine)(:def:\d+)?")
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")


def is_machine_platform(platform: str) -> bool:
    """Return whether this is the id, the CPE name or the OVAL definition of the platform for a machine."""
    return _MACHINE.fullmatch(platform) is not None


def result_on_a_machine(test: Test) -> OvalResult | None:
    """Return how a platform's test goes where there is a kernel, or None if that has no bearing on it."""
    entities = test.object.entities
    if test.object.kind in ("dpkginfo", "rpminfo") and "name" in entities and not test.states:
        if _KERNEL_PACKAGE.fullmatch(entities["name"].text):
            return OvalResult.of(test.existence != "none_exist")
    elif "filepath" in entities and entities["filepath"].text in _CONTAINER_FILES:
        return OvalResult.of(test.existence == "none_exist")
    return None


# A rule is named after what it is about (`audit_rules_dac_modification_chmod`), with a few words for what
# to do with it (`service_avahi_disabled`, `package_telnet_removed`).
_REMOVAL_WORDS = {"disable", "disabled", "remove", "removed", "uninstall", "no", "not", "service", "package"}


def distinguishing_words(rule_name: str, line: str) -> set[str]:
    """Return the words that set a rule's line apart from similar ones, such as a module or system call."""
    return words_in(line) & words_in(rule_name)


def is_about_removing(rule_name: str, names: Sequence[str]) -> bool:
    """Return whether the rule is about nothing but the package, file or mount of these names."""
    topic = words_in(rule_name) - _REMOVAL_WORDS
    return bool(topic) and topic <= words_in(" ".join(names))


# A check of a program's setting reads "the package is absent OR the setting is right", and likewise for a
# file or a mount. The first branch is there for hosts that never had the thing. It is no way to fix one.
_REMOVABLE = ("dpkginfo", "rpminfo", "partition", "file")


def asks_for_absence(test: Test, want: bool) -> bool:
    """Return whether the test becomes `want` exactly when a package, mount or file is gone."""
    return test.object.kind in _REMOVABLE and asks_for_no_items(test, want)


def asks_for_setting(test: Test) -> bool:
    """Return whether the test belongs to the second branch, which a host without the program never needs."""
    if asks_for_absence(test, want=True) or asks_for_absence(test, want=False):
        return False
    # A unit that must be off is no setting: removing its package is the surest way to that.
    return not test.object.kind.startswith("systemdunit")


def asks_for_no_items(test: Test, want: bool) -> bool:
    """Return whether any item at all keeps the test from being `want`, whatever that item is like."""
    if test.states or test.object.filters:
        return False
    return (test.existence == "none_exist") == want


# Modes and owners are checked by collecting only what is wrong, and wanting none of it. The filters then
# say what is right, but for those on these fields, which pick what the check is about.
_SCOPE_FIELDS = {"filepath", "path", "filename", "type", "username", "name", "unit", "mount_point"}


def value_filters(object_: Object) -> list[Filter]:
    """Return the filters of an object and of its sets that say what an item must be like."""
    filters = []
    for filter_ in object_.filters:
        if any(entity.name not in _SCOPE_FIELDS for entity in filter_.state.entities):
            filters.append(filter_)
    for member in object_.members:
        filters += value_filters(member)
    return list(dict.fromkeys(filters))


# One setting is often spread over tests that make the same query: one asks that it exists and another for
# its value, or each asks for one end of a range.


def value_test_of(test: Test, siblings: Sequence[Test]) -> Test | None:
    """Return the test that checks the value of a setting, of which `test` only asks that it exists."""
    for sibling in siblings:
        if sibling.states and _checks_all_items_of(sibling, test):
            return sibling
    return None


def passing_tests_of_same_setting(test: Test, siblings: Sequence[Test]) -> Iterator[Test]:
    for sibling in siblings:
        if sibling.result is OvalResult.TRUE and _checks_all_items_of(sibling, test):
            yield sibling


def _checks_all_items_of(sibling: Test, test: Test) -> bool:
    return sibling.check == "all" and share_a_query(sibling.object, test.object)


# OVAL cannot ask whether a unit is enabled. The test is on a target, and asks that the unit is among its
# dependencies. A unit that must stay off has to be masked. And every service may also be a socket, even
# one that has none.


def asks_for_enabled_unit(object_: Object) -> bool:
    return object_.kind == "systemdunitdependency"


def asks_for_disabled_unit(test: Test, want: bool) -> bool:
    """Return whether the test becomes `want` when a unit is disabled, masked or stopped.

    Content from before OVAL had unit tests looks for the link that enables one.
    """
    if test.object.kind == "file":
        link = test.object.entities.get("filepath")
        return link is not None and ".wants/" in link.text and (test.existence == "none_exist") == want
    if asks_for_enabled_unit(test.object):
        is_about_absence = any(entity.entity_check == "none satisfy" for entity in _expected_entities(test))
        return is_about_absence == want
    return want and _wants_property(test, "masked", "inactive")


def asks_for_unknown_unit(test: Test, want: bool) -> bool:
    if test.object.kind != "systemdunitproperty" or _wants_property(test, "masked"):
        return False
    return asks_for_no_items(test, want) or (want and _wants_property(test, "not-found"))


def _wants_property(test: Test, *values: str) -> bool:
    texts = [entity.text for entity in _expected_entities(test) if entity.name == "value"]
    return test.object.kind == "systemdunitproperty" and any(value in " ".join(texts) for value in values)


def _expected_entities(test: Test) -> list[Entity]:
    return [entity for state in test.states for entity in state.entities]


def shows_enabled_or_masked(item: OvalItem, unit: str) -> bool:
    """Return whether an item of a passing test shows that the unit is enabled or masked."""
    return unit in item.fields.get("dependency", ()) or item.get("value") == "masked"


def is_socket(unit: str) -> bool:
    return unit.endswith(".socket")


def without_duplicate_sockets(names: Sequence[str]) -> list[str]:
    """Return the names without each socket unit whose service is among them too."""
    offered = set(names)
    kept = []
    for name in names:
        service = name.replace(".socket", ".service")
        if service == name or service not in offered:
            kept.append(name)
    return kept


# A platform's test of the architecture reads it from the kernel, which has the same one as any image that
# it can run.


def is_architecture_file(path: str) -> bool:
    return path.startswith("/proc/sys/kernel/") and any(name in path for name in ("osrelease", "arch"))


# Some of a site's answers are things that the content has a value for, under several names.


class ChoiceValue(NamedTuple):
    key: str
    """The answer that sets it."""
    spellings: Mapping[str, str]
    """The content's word for an answer, where it has its own."""


CHOICE_VALUES = {
    "var_timesync_service": ChoiceValue("time_service", {"chrony": "chronyd"}),
    "var_network_filtering_service": ChoiceValue("firewall", {}),
}
_BANNERS = ("login_banner", "remote_login_banner", "motd_banner", "dconf_login_banner")
_TLS_VALUES = ("trusted_certificate_file", "certificate_file", "key_file")


def values_for(answers: Answers, tls_paths: Sequence[str | None]) -> dict[str, str]:
    """Return the values, by short id, with which the content's checks look for the site's answers."""
    values = {}
    for id_, (key, spellings) in CHOICE_VALUES.items():
        if choice := getattr(answers, key):
            values[id_] = spellings.get(choice, choice)
    if answers.banner:
        # dconf and the content's scripts spell a line break as a backslash and an n.
        pattern = r"(?:\s|\\n)+".join(map(re.escape, answers.banner.split()))
        contents = answers.banner.strip().replace("\n", r"\n")
        for name in _BANNERS:
            values |= {f"{name}_text": rf"^\s*{pattern}\s*$", f"{name}_contents": contents}
        values["cis_banner_text"] = answers.banner.strip()
    if answers.log_server and answers.server:
        values["var_journal_upload_url"] = answers.log_server
        values["rsyslog_remote_loghost_address"] = str(answers.server)
        values["var_audispd_remote_server"] = answers.server.host
    for name, path in zip(_TLS_VALUES, tls_paths, strict=True):
        if path:
            values[f"var_journal_upload_server_{name}"] = path
    return values
