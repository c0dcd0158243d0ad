"""Tailorings: which profile of one to scan with, and how a scan departs from the benchmark's profile."""

from collections.abc import Collection, Mapping

from harness.core.evidence import Result
from harness.core.scans import Tailoring
from harness.errors import HarnessError
from harness.readers.source import Source
from harness.scap import xml
from harness.scap.outline import outline_of, profiles_named
from harness.scap.results import Results
from harness.scap.xml import Element, ancestor

_TAILORING = "{*}Tailoring"


def tailored_profile(name: str | None, benchmark: Collection[str], tailored: Mapping[str, str | None]) -> str:
    """Return the id of the tailoring's profile that `name` stands for. Raises unless there is just one.

    `benchmark` has the content's own profiles, and `tailored` what each of the tailoring's extends. Given
    one of the content's own, or no profile, oscap would ignore the tailoring without a word.
    """
    if name is None:
        candidates = set(tailored)
    else:
        named = profiles_named(name, {*benchmark, *tailored})
        candidates = {id_ for id_ in named if id_ in tailored}
        if bases := set(named) - candidates:
            derived = {id_ for id_ in tailored if _base_of(id_, tailored) in bases}
            # The end of an id may also fit a profile that has nothing to do with the one that was meant.
            candidates = derived if len(bases) == 1 and candidates <= derived else set()
    if len(candidates) == 1:
        return candidates.pop()

    problem = f"the profile {name} does not pick" if name else "no profile is set to pick"
    choices = ", ".join(sorted(candidates or tailored)) or "(it has none)"
    raise HarnessError(
        "profile_not_tailored",
        f"{problem} one of the tailoring's profiles; remove `tailoring` from [scan], "
        f"or set `profile` to one of: {choices}",
    )


def tailoring_of(results: Results) -> Tailoring | None:
    """Return how a scan departs from the benchmark's profile, or None if it does not or that is unknown.

    An ARF holds the tailoring file. XCCDF results do not, and show one only by a profile that the benchmark
    lacks, or by rules that its profile selects and the scan did not. A scan with `--rule` looks the same.
    """
    content = results.content
    own_profiles = [profile for profile in content.profiles if ancestor(profile, _TAILORING) is None]
    benchmark = outline_of(content, own_profiles)
    ancestry, base = _tailored_ancestry(results)
    if not content.rules and not ancestry:
        return None

    scanned = {id_ for id_, rule in results.rules.items() if rule.result is not Result.NOT_SELECTED}
    has_unknown_base = base is not None and base not in benchmark.profiles
    if has_unknown_base:
        base = None
    selected = [rule.id for rule in benchmark.selected_by(base)]
    # oscap itself leaves out a rule whose `requires` or `conflicts` is not met.
    by_name = _named_in(ancestry, "{*}select")
    by_scanner = {rule.id for rule in content.rules.values() if rule.depends_on_others}.difference(by_name)
    deselected = tuple(id_ for id_ in selected if id_ not in scanned and id_ not in by_scanner)
    if not (ancestry or has_unknown_base or deselected):
        return None

    file = ancestor(ancestry[0], _TAILORING) if ancestry else None
    values = _named_in(ancestry, "{*}set-value", "{*}refine-value")
    return Tailoring(
        id=None if file is None else file.get("id", ""),
        extends=base,
        deselected=deselected,
        added=tuple(sorted(scanned.difference(selected))),
        values={id_: results.set_values.get(id_, "") for id_ in values},
        refined=tuple(_named_in(ancestry, "{*}refine-rule")),
    )


def tailoring_file(results: Source) -> bytes | None:
    """Return the tailoring that an ARF holds, as a file of its own."""
    root = xml.parse(results, code="results_unreadable", repair=True)
    tailoring = next(root.iter(_TAILORING), None)
    if tailoring is None:
        return None
    return xml.serialise(tailoring)


def _base_of(profile: str, tailored: Mapping[str, str | None]) -> str | None:
    """Return the benchmark's profile that a tailored one extends, perhaps by way of others."""
    remaining = dict(tailored)
    id_: str | None = profile
    while id_ is not None and id_ in remaining:
        id_ = remaining.pop(id_)
    return id_


def _tailored_ancestry(results: Results) -> tuple[list[Element], str | None]:
    """Return the scan's profile and its ancestors in the tailoring, and the id of the next ancestor."""
    tailored = {}
    for profile in results.content.profiles:
        if ancestor(profile, _TAILORING) is not None:
            tailored[profile.get("id")] = profile
    ancestry = []
    id_ = results.profile
    # Each is taken out once it is used, since a tailoring may extend a profile under that one's own id.
    while id_ is not None and id_ in tailored:
        ancestry.append(tailored.pop(id_))
        id_ = ancestry[-1].get("extends")
    if ancestry and id_ is None:
        # One that extends nothing still takes the place of any profile of its id in the benchmark.
        id_ = ancestry[-1].get("id")
    return ancestry, id_


def _named_in(profiles: list[Element], *tags: str) -> list[str]:
    ids: set[str] = set()
    for profile in profiles:
        ids.update(child.get("idref", "") for child in profile.iterchildren(*tags))
    return sorted(ids)
