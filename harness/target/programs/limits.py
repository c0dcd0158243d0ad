"""pam_limits: the last line wins, and one for a user or a group wins over `*`."""

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs import pam
from harness.target.programs.base import Asker, Program, without_comments


class Limits(Program):
    name = "pam_limits"
    files = ("/etc/security/limits.conf", "/etc/security/limits.d/*.conf")

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        match query.last_line.split():
            case [domain, type_, item, *rest]:
                type_ = "hard" if type_ == "-" else type_
            case _:
                return None
        by_domain = {domain: Reading(None)}
        for path, text in host.files(*self.files).items():
            for line in without_comments(text):
                match line.split():
                    case [whom, kind, what, value] if kind.lower() in (type_, "-") and what.lower() == item:
                        # `*` never covered root.
                        if whom == domain or (domain == "*" and whom != "root"):
                            when = None if whom == domain else f"for {whom}"
                            by_domain[whom] = Reading(value, path, when, [f"{domain} {type_} {item} {value}"])
        readings = list(by_domain.values())
        stacks = [stack for service in ("login", "sshd") if (stack := pam.stack(service, host))]
        if stacks and not any(line.module == "pam_limits.so" for stack in stacks for line in stack):
            readings = [Reading(None, when="in force, since no login uses the module")]
        return ProgramAnswer(self.name, f"{type_} {item}", rest[0] if rest else None, readings)
