"""Tables for a terminal, a spreadsheet and Markdown. In each, a cell stays text."""

import csv
import io
import re
from collections.abc import Sequence

from msgspec import Struct

from harness.core.text import inert, one_line

Cell = str | int | float | None

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


class Table(Struct, frozen=True):
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_text(self) -> str:
        """Aligned and never wrapped, so that each row is one line for grep."""
        lines = [
            [column.upper() for column in self.columns],
            *([_text(cell) for cell in row] for row in self.rows),
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def as_csv(self) -> str:
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows(
            [self.columns, *(map(_no_formula, row) for row in self.rows)]
        )
        return out.getvalue().removesuffix("\n")

    def as_markdown(self) -> str:
        rows = ([markdown_text(_text(cell)) for cell in row] for row in self.rows)
        return "\n".join(
            f"| {' | '.join(line)} |" for line in (self.columns, ["---"] * len(self.columns), *rows)
        )


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(lambda syntax: "\\" + syntax[0], one_line(text))


def markdown_block(text: str, language: str = "text") -> str:
    """A code block with a fence that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{inert(text).rstrip()}\n{fence}"


def _text(cell: Cell) -> str:
    return "-" if cell is None else one_line(str(cell))


def _no_formula(cell: Cell) -> Cell:
    """A spreadsheet runs a cell that starts with one of these, even in quotes."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(("=", "+", "-", "@")) else "") + inert(cell)
