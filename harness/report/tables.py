"""Tables for a terminal, a spreadsheet and Markdown. In each, a cell stays text."""

import csv
import io
import re
from collections.abc import Sequence

from msgspec import Struct

from harness.core.text import inert, one_line

Cell = str | int | float | None

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|&~$#!@]"
    # An underscore inside a word is no emphasis, and rules' names are full of them.
    r"|(?<![^\W_])_|_(?![^\W_])"
    # GitHub makes a link of a bare URL, and of whatever starts with `www.`.
    r"|:(?=//)|(?<=www)\."
)
# A spreadsheet runs a cell that starts with one of these, even in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")


class Table(Struct, frozen=True):
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_text(self) -> str:
        """Aligned and never wrapped, so that each row is one line for grep."""
        rows = [[column.upper() for column in self.columns]]
        for row in self.rows:
            rows.append([_text(cell) for cell in row])
        widths = [len(max(column, key=len)) for column in zip(*rows, strict=True)]
        lines = []
        for texts in rows:
            padded = [text.ljust(width) for text, width in zip(texts, widths, strict=True)]
            lines.append("  ".join(padded).rstrip())
        return "\n".join(lines)

    def as_csv(self) -> str:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(self.columns)
        for row in self.rows:
            writer.writerow([_no_formula(cell) for cell in row])
        return out.getvalue().removesuffix("\n")

    def as_markdown(self) -> str:
        lines = [_markdown_row(self.columns), _markdown_row(["---"] * len(self.columns))]
        for row in self.rows:
            lines.append(_markdown_row([markdown_text(_text(cell)) for cell in row]))
        return "\n".join(lines)


def markdown_text(text: str) -> str:
    """One line that reads as it is written."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def markdown_block(text: str, language: str = "text") -> str:
    """A code block with a fence that the text cannot close."""
    fence = "```"
    for backticks in re.findall("`+", text):
        if len(backticks) >= len(fence):
            fence = backticks + "`"
    return f"{fence}{language}\n{inert(text).rstrip()}\n{fence}"


def _markdown_row(texts: Sequence[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _text(cell: Cell) -> str:
    if cell is None:
        return "-"
    return one_line(str(cell))


def _no_formula(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith(_FORMULA_STARTS):
        return "'" + inert(cell)
    return inert(cell)
