"""What a run records for `harness questions` about a rule that it leaves failing."""

import logging

from msgspec.structs import replace

from harness.core import streak
from harness.core.attempt import consentable_losses
from harness.core.events import Question, Warned
from harness.core.masking import masked
from harness.core.names import short_value_id
from harness.core.preambles import NO_REPOSITORY
from harness.core.text import join_items
from harness.errors import HarnessError
from harness.fixes import lockouts
from harness.loop.state import Run
from harness.oval.footprint import footprint_of
from harness.programs import TOPICS
from harness.programs.answers import Place, Subject, subject_among
from harness.programs.reader import NoAnswer
from harness.scap.results import Results

logger = logging.getLogger(__name__)


def subject_of(run: Run, rule: str) -> Subject | None:
    """Return what a site can answer about a rule's setting, if anything."""
    results = run.scans.latest[rule]
    return subject_among(TOPICS, results, results.rules[rule])


def is_answered(run: Run, subject: Subject) -> bool:
    """Return whether the site has answered it, and the answer can be used on this host."""
    return bool(subject.topic.wanted(run.answers)) and not _obstacle(run, subject)


def question_on(run: Run, rule: str) -> Question | None:
    try:
        return _question(run, rule)
    except HarnessError:
        raise
    except Exception:  # One odd rule must not end a run.
        logger.warning("could not tell what to ask about %s", rule, exc_info=True)
        return None


def _question(run: Run, rule: str) -> Question:
    asked = [each.reason for each in run.state.declines if each.rule == rule and each.needs_person]
    attempts = streak.since_accept(run.log.recent_attempts(rule))
    if attempts and NO_REPOSITORY in (attempts[-1].fix.output or ""):
        return Question(obstacle=f"Its fix needs a package, and {NO_REPOSITORY}")
    losses = consentable_losses(attempts)
    for attempt in attempts if run.host.boots else ():
        if attempt.harmed_host and (how := lockouts.by_script(attempt.fix.script or "", run.login)):
            asked.append(f"Give the harness another way in, or fix this after the run: the fix {how}.")
    return masked(
        replace(_about_setting(run, rule), losses=losses, needs_person=asked[-1] if asked else None)
    )


def _about_setting(run: Run, rule: str) -> Question:
    subject = subject_of(run, rule) or _subject_of_service(run, rule)
    if subject is None:
        return _about_values(run.scans.latest[rule], rule)
    if obstacle := _obstacle(run, subject):
        return Question(obstacle=obstacle)
    try:
        found = subject.topic.describe_host(subject.place, run.host.reader())
    except NoAnswer as error:
        found = f"it did not say ({error})"
    return Question(subject.topic.keys, subject.topic.question, found)


def warn_of_answers(run: Run) -> None:
    """Warn of an answer that looks wrong, or that is unused since no rule reads its setting."""
    answered = [topic for topic in TOPICS if topic.wanted(run.answers)]
    for topic in answered:
        try:
            for doubt in topic.doubts(run.answers, run.host.reader()):
                run.log.add(Warned("answer_doubtful", doubt))
        except NoAnswer as error:
            logger.warning("could not check an answer against the host: %s", error)
    keys = {key for topic in answered for key in topic.keys if key in run.answers.given}
    for rule in run.scans.results if keys else ():
        results = run.scans.latest[rule]
        subject = subject_among(answered, results, results.rules[rule])
        if subject and not _obstacle(run, subject):
            keys -= set(subject.topic.keys)
    if keys:
        message = (
            f"site.toml's {join_items(sorted(keys))} is not in force: no rule that applies reads its setting"
        )
        run.log.add(Warned("answer_unused", message))


def _about_values(results: Results, rule: str) -> Question:
    values, choices = {}, {}
    for id_, text in results.profile_values(results.rules[rule]).items():
        values[short_value_id(id_)] = text
        if value := results.content.values.get(id_):
            choices[short_value_id(id_)] = tuple(dict.fromkeys(value.choices))
    return Question(values=values, choices=choices)


def _subject_of_service(run: Run, rule: str) -> Subject | None:
    """Return the open topic without which the rule's service cannot run."""
    results = run.scans.latest[rule]
    units = footprint_of(results, results.rules[rule]).units
    for topic in TOPICS:
        if set(topic.units) & set(units) and not topic.wanted(run.answers):
            return Subject(topic, Place(topic.globs[0], ""))
    return None


def _obstacle(run: Run, subject: Subject) -> str | None:
    try:
        return subject.topic.obstacle(subject.place, run.host.reader())
    except NoAnswer as error:
        logger.warning("could not tell whether an answer can be used: %s", error)
        return None
