"""Split a script into tokens, and respell the forms that tree-sitter-bash misreads.

The grammar loses its way in here-documents (`cat <<EOF > f; cmd`, a body line that starts like the marker),
joins neighbouring backquotes, and splits a word at a line continuation. None of these is left in the tokens.
"""

import itertools
import re
from collections.abc import Iterator

from harness.fixes.shell.printing import unescape
from harness.fixes.shell.values import Unreadable

TEXT_INPUT = "97<"
"""Here-documents and here-strings become this redirection, followed by their text as one word."""

# The grammar takes quadratic time to recover from some errors, so it is never given much.
_DEEPEST = 40
_LONGEST_ARITHMETIC = 500
_MOST_PIECES = 60_000
_BLANK = re.compile(r"(?:[ \t]|\\\n)+")
_COMMENT = re.compile(r"#[^\n]*")
_HERE_DOCUMENT = re.compile(r"""0?<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)""")
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)\)")
_OPERATOR = re.compile(r"<<<|[<>]\(|&>>?|\d?(?:>>|[<>]&|>\||<>|[<>])|&&|\|[|&]?|;;&?|;&|[;&()\n]")
_SINGLE_QUOTED = re.compile(r"'([^']*)'|\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_LONE_DOLLAR = re.compile(r"\$(?![\w{(@*#?!$-])")
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_PLAIN = re.compile(r"""[^\s;&|<>()'"`$\\{}\[\]]+|.""", re.DOTALL)
_WORD_ENDS = " \t\n;&|<>()"
_CONTINUED_BY = frozenset(["&&", "||", "|", "|&", "(", ";", ";;", "&"])
_OPENING_WORDS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "{"])


def tokens_of(script: str) -> list[str]:
    """The tokens, comments left out. Joined, they are a script that does the same."""
    return _Lexer(script).commands()


def without_layout(tokens: list[str]) -> list[str]:
    """Drop blanks and empty lines, and end every command with `;`."""
    kept: list[str] = []
    at_start = True
    for token in [*tokens, "\n"]:
        token = ";" if token == "\n" else token
        if token == " " or (token == ";" and at_start):
            continue
        at_start = token in _CONTINUED_BY or (at_start and token in _OPENING_WORDS)
        at_start |= token == ")" and kept[-1:] == ["("]
        kept.append(token)
    return kept


def _single_quoted(text: str) -> str:
    return "'" + text.replace("'", "'\"'\"'") + "'"


def _substitution(tokens: list[str]) -> str:
    commands = "".join(tokens).strip() or ":"
    return f"$( cat {commands})" if commands.startswith("<") else f"$( {commands})"


class _Lexer:
    def __init__(self, text: str, outer: "_Lexer | None" = None) -> None:
        self.text = text
        self.at = 0
        self.depth: int = outer.depth if outer else 0
        self.pieces: Iterator[int] = outer.pieces if outer else itertools.count()

    def commands(self, *, nested: bool = False) -> list[str]:
        """Read to the end of the text or, if `nested`, to the parenthesis that closes a substitution."""
        tokens: list[str] = []
        awaited: list[tuple[int, re.Match[str]]] = []
        parentheses = 0
        while self.at < len(self.text):
            self._count()
            if here := self._take(_HERE_DOCUMENT):
                tokens += [" ", TEXT_INPUT, " ", "''"]
                awaited.append((len(tokens) - 1, here))
            elif not self._take(_COMMENT):
                token = self._token()
                parentheses += (token in ("(", "<(", ">(")) - (token == ")")
                if parentheses > _DEEPEST:
                    raise Unreadable
                if nested and parentheses < 0:
                    return tokens
                tokens += [" ", TEXT_INPUT] if token == "<<<" else [token]
                if token == "\n":
                    for place, opener in awaited:
                        tokens[place] = self._here_document(opener[2], strip_tabs=bool(opener[1]))
                    awaited.clear()
        if nested:
            raise Unreadable
        return tokens

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _skip(self, text: str) -> bool:
        found = self.text.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def _token(self) -> str:
        if self._take(_BLANK):
            return " "
        if self.text[self.at] == "(" and (arithmetic := self._arithmetic()):
            return arithmetic
        if match := self._take(_OPERATOR):
            return match[0]
        pieces = []
        while self.at < len(self.text) and self.text[self.at] not in _WORD_ENDS:
            pieces.append(self._piece(quoted=False))
        return "".join(pieces)

    def _count(self) -> None:
        if next(self.pieces) > _MOST_PIECES:
            raise Unreadable

    def _arithmetic(self) -> str | None:
        """Taken whole, since `<<` and `#` are operators in it."""
        match = _ARITHMETIC.match(self.text, self.at, self.at + _LONGEST_ARITHMETIC)
        if not match:
            return None
        for _ in match[0]:
            self._count()
        self.at = match.end()
        return match[0]

    def _piece(self, *, quoted: bool) -> str:
        self._count()
        if self._skip("\\"):
            escaped = self.text[self.at : self.at + 1]
            self.at += 1
            if escaped == "\n":
                return ""
            return "\\" + escaped if quoted or escaped == "'" else f"'{escaped}'"
        if not quoted and (match := self._take(_SINGLE_QUOTED)):
            return match[0] if match[2] is None else _single_quoted(unescape(match[2]).partition("\0")[0])
        if self._skip("$$"):
            return "${BASHPID}"
        if self._take(_LONE_DOLLAR):
            return "\\$" if quoted else "" if self.text.startswith('"', self.at) else "'$'"
        if self.text[self.at] == "$" and (arithmetic := self._arithmetic()):
            return arithmetic
        self.depth += 1
        if self.depth > _DEEPEST:
            raise Unreadable
        piece = self._nested_piece(quoted=quoted)
        self.depth -= 1
        return piece

    def _nested_piece(self, *, quoted: bool) -> str:
        if self._skip("$("):
            return _substitution(self.commands(nested=True))
        if match := self._take(_BACKQUOTED):
            inner = _Lexer(re.sub(r"\\([$`\\])", r"\1", match[1]), self)
            return _substitution(inner.commands())
        if self._skip("${"):
            return "${" + self._until("}", quoted=False)
        if self._skip('"'):
            return '"' + self._until('"', quoted=True)
        plain = self._take(_PLAIN)
        assert plain
        if plain[0] == "`" or (plain[0] == "'" and not quoted):
            raise Unreadable
        return plain[0]

    def _until(self, closer: str, *, quoted: bool) -> str:
        pieces = []
        while not self._skip(closer):
            if self.at >= len(self.text):
                raise Unreadable
            pieces.append(self._piece(quoted=quoted))
        return "".join(pieces) + closer

    def _here_document(self, spelled_marker: str, *, strip_tabs: bool) -> str:
        """Read a body, and give it as one word. As in a here-string, the final newline is implied."""
        marker = re.sub(r"""['"\\]""", "", spelled_marker)
        lines = []
        while self.at < len(self.text):
            end = self.text.find("\n", self.at)
            line = self.text[self.at : end if end >= 0 else None]
            self.at += len(line) + 1
            line = line.lstrip("\t") if strip_tabs else line
            if line == marker:
                break
            lines.append(line)
        if not lines:
            return "/dev/null"
        body = "\n".join(lines)
        if marker != spelled_marker or not re.search(r"[$`\\]", body):
            return _single_quoted(body)
        return _Lexer(body, self)._expanding_body()

    def _expanding_body(self) -> str:
        """Such a body reads as if in double quotes, except that a double quote is nothing special."""
        pieces = []
        while self.at < len(self.text):
            if self._skip('\\"'):
                pieces.append('\\\\\\"')
            else:
                pieces.append('\\"' if self._skip('"') else self._piece(quoted=True))
        return '"' + "".join(pieces) + '"'
