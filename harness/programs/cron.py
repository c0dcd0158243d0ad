"""The system's crontabs: five fields for the time, a user, and a command."""

import re

from harness.core.survey import PART_OF_A_PACKAGE, Ability, Stake
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs.base import Decision, Program
from harness.programs.formats import (
    DROP_IN_NAME,
    as_fragment,
    first_accepted,
    if_scanned,
)
from harness.programs.reader import HostReader
from harness.programs.services import enabled_units
from harness.programs.users import (
    ACCOUNT_FILES,
    accounts_to_try,
    run_trials,
)

_JOB = re.compile(r"(?:(?:[\d*/,-]+\s+){5}|@\w+\s+)root\s+\S")
_TRY_CRONTABS = """
need crontab
for user; do try "$user" as_user "$user" crontab -l; done
"""
# cron passes over a table that is not root's alone, and run-parts over a script that it cannot run.
_SYSTEM_JOBS = """
find -L /etc/crontab /etc/cron.d -maxdepth 1 -type f ! -name '*.*' -user root ! -perm /022 2>/dev/null
find -L /etc/cron.*ly -maxdepth 1 -type f ! -name '*.*' -perm -100 2>/dev/null; true
"""
# Debian's cron also passes over a name with a dot.
_IGNORED = """
find -L /etc/crontab /etc/cron.d -maxdepth 1 -type f '(' ! -user root -o -perm /022 ')' 2>/dev/null
find -L /etc/cron.*ly -maxdepth 1 -type f ! -perm /111 2>/dev/null
[ ! -f /etc/debian_version ] || find -L /etc/cron.d /etc/cron.*ly -mindepth 1 -name '*.*' 2>/dev/null; true
"""


class Cron(Program):
    name = "cron"
    files = ("/etc/crontab", "/etc/cron.d/*", "/var/spool/cron/*", "/etc/cron.*ly/*")
    depends_on = (*ACCOUNT_FILES, "/etc/cron*", "/var/spool*", "/etc/systemd/system/*cron*")
    decisions = (Decision("/etc/cron*", r".*mail", "who gets the mail"),)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report a job that stands only in files which cron does not run."""
        files = host.files(*self.files)
        jobs = {
            path: text for path, text in files.items() if query.files.covers(path) and query.accepts(text)
        }
        if not jobs:
            return None
        run = [Reading(path, lines=[text]) for path, text in jobs.items() if path not in host.lines(_IGNORED)]
        ignored = Reading(None, when=f"since it passes over {min(jobs)} for its name, mode or owner")
        return ProgramAnswer(self.name, "job", None, run[:1] or [ignored])

    def abilities(self, host: HostReader) -> list[Ability]:
        names = [account.name for account in accounts_to_try(host) if account.has_crontab]
        jobs = [
            Ability(
                f"cron runs {job}",
                f"stop cron from running {job}",
                stake=Stake.AVAILABLE,
                subjects=(PART_OF_A_PACKAGE,),
                is_reported=False,
            )
            for job in host.lines(_SYSTEM_JOBS)
        ]
        if not names:
            return jobs
        trials = run_trials(host, _TRY_CRONTABS, *names)
        loss = f"stop cron, which runs the crontab of {names[0]}"
        is_enabled = any(unit.startswith("cron") for unit in enabled_units(host))
        runs = Ability("cron is enabled for users' crontabs", loss, is_enabled)
        return [*jobs, runs, *(trials[name].as_ability(name, "use their crontab") for name in names)]

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Accept a whole job, at any time that the check takes. Other text is part of somebody's script."""
        if _JOB.match(sample.text) and PLACEHOLDER not in sample.text:
            return first_accepted(matcher, sample.text)
        return as_fragment(sample)

    def setting_pattern(self, line: str) -> str | None:
        return None

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        return if_scanned(f"/etc/cron.d/{DROP_IN_NAME}", matcher)
