"""What a person wrote in a checklist, and how it enters the next one.

A checklist goes back and forth: we export it, a person fills it in, and it returns as `--stig`. Our old
results must not pass for that person's answers, or an attestation would outlive its last day. So our text
stands between two marks, the first of which records the status that we gave.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from harness.scap.checklist import Answer, ChecklistEntry, ChecklistStatus

_BEGIN = "[harness: {status}]"
_END = "[end of harness: write below this line, since each export replaces the text above]"
# Greedy, so that a host cannot end it early with a line that we quote. A person may have cut the end off.
_OUR_TEXT = re.compile(rf"\[harness: ({'|'.join(ChecklistStatus)})\](?:(.*){re.escape(_END)})?", re.DOTALL)


class OwnAnswer(Struct, frozen=True):
    """An entry without what an earlier export put there. Not_Reviewed means that no status was chosen."""

    answer: Answer
    instead_of: ChecklistStatus | None = None
    """The status that the earlier export gave, if the entry came from one."""

    @property
    def is_empty(self) -> bool:
        return self.answer == Answer()


def own_answer(answer: Answer) -> OwnAnswer:
    # A viewer on Windows ends lines with a carriage return too, which we would spell out.
    texts = {name: getattr(answer, name).replace("\r\n", "\n") for name in ("details", "comments")}
    answer = replace(answer, **texts)
    ours = _OUR_TEXT.search(answer.details)
    if ours is None:
        return OwnAnswer(answer)
    given = ChecklistStatus(ours[1])
    our_lines = set((ours[2] or "").splitlines())
    own = replace(
        answer,
        status=ChecklistStatus.NOT_REVIEWED if answer.status is given else answer.status,
        details=_paragraphs(answer.details[: ours.start()], answer.details[ours.end() :]),
        comments="\n".join(
            line for line in answer.comments.splitlines() if not line or line not in our_lines
        ),
    )
    return OwnAnswer(replace(own, comments=own.comments.strip()), given)


def is_overruled(ours: ChecklistStatus, own: OwnAnswer, *, is_manual: bool) -> bool:
    """Return whether a person's status has to yield to ours.

    It stands where no scanner or attestation has a result, and where it was chosen in view of the very result
    that we have now. It never hides a failure.
    """
    if own.answer.status in (ChecklistStatus.NOT_REVIEWED, ours):
        return False
    if ours is ChecklistStatus.NOT_REVIEWED and (is_manual or own.answer.status is ChecklistStatus.OPEN):
        return False
    return ours is ChecklistStatus.OPEN or own.instead_of is not ours


def with_answer(entry: ChecklistEntry, own: OwnAnswer, *, overruled: bool) -> ChecklistEntry:
    """Mark the entry's text as ours, and add the person's."""
    ours, theirs = entry.answer, own.answer
    status = theirs.status
    if overruled or status is ChecklistStatus.NOT_REVIEWED:
        status = ours.status
    # The comments are repeated between the marks, which is how the next export knows them for ours.
    lines = [_BEGIN.format(status=ours.status), ours.details, ours.comments]
    if overruled:
        lines.append(f"The earlier checklist said {theirs.status}.")
    marked = "\n".join(line for line in [*lines, _END] if line)
    comments = [line for line in ours.comments.splitlines() if line not in theirs.comments.splitlines()]
    answer = replace(
        theirs,
        status=status,
        details=_paragraphs(marked, theirs.details),
        comments=_paragraphs("\n".join(comments), theirs.comments),
    )
    return replace(entry, answer=answer)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
