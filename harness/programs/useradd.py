"""useradd's defaults. It takes only `NAME=value` at the start of a line, with no quotes and no comment."""

import re

from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.oval.samples import Sample
from harness.programs import key_files, strictness
from harness.programs.base import Program
from harness.programs.formats import first_accepted
from harness.programs.key_files import Value
from harness.programs.reader import HostReader

_PATH = "/etc/default/useradd"


class Useradd(Program):
    name = "useradd"
    files = (_PATH,)
    orders = {"INACTIVE": strictness.LIMIT}  # noqa: RUF012
    load_script = "need useradd; useradd --defaults 2>&1 >/dev/null || true"

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = key_files.asked_in(query)
        found = asked and _defaults(host).get(asked.key)
        return asked.answer(self.name, asked.reading(found)) if asked and found else None

    def settings(self, host: HostReader) -> list[Setting]:
        return [Setting(key, value.text) for key, value in _defaults(host).items() if key in self.orders]

    def setting_in(self, path: str, line: str) -> Setting | None:
        key, _, value = map(str.strip, line.partition("="))
        return Setting(key, value)

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        return first_accepted(matcher, re.sub(r"\s*=\s*", "=", sample.text.strip())) or sample


def _defaults(host: HostReader) -> dict[str, Value]:
    return key_files.parse({_PATH: host.output("need useradd; useradd --defaults")}).get("", {})
