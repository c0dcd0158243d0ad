"""Whether a fix spells out a path, a name or a line."""

import re

from harness.core.attempt import Attempt

# `cat` does not mention `at`, nor /etc/ssh/sshd_config.d/x /etc/ssh/sshd_config. But a line may follow
# printf's `\n`, and stand before the slash that ends sed's `s` command.
_NAME_START = r"(?:(?<![\w.-])|(?<=\\[nt]))"
_NAME_END = r"""(?![\w.-]|/(?![gI]*(?:['";\s]|$)))"""


def mentions(attempt: Attempt, text: str) -> bool:
    searched = f"{attempt.fix.script or ''}\n"
    if attempt.approach:
        # The summary has the script's variables filled in.
        searched += attempt.approach.summary
    name = re.escape(text)
    if "/" not in text:
        # systemctl takes a service with or without its suffix.
        name = re.escape(text.removesuffix(".service")) + r"(?:\.service)?"
    return re.search(_NAME_START + name + _NAME_END, searched) is not None
