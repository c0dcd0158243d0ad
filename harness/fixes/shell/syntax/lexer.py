"""Split a script into tokens, and respell the forms that tree-sitter-bash misreads."""

import itertools
import re
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from harness.fixes.shell.budget import Unreadable
from harness.fixes.shell.escapes import unescape_ansi_c

# The grammar loses its way in here-documents (`cat <<EOF > f; cmd`, a body line that starts like the
# delimiter), joins neighbouring backquotes, and splits a word at a line continuation. So it never sees them:
#
#     <<EOF ... EOF, <<< word     97< 'the text'
#     `command`                   $( command)
#     $(< file)                   $( cat < file)
#     $'a\tb', a\ b               single quotes
#     $$                          ${BASHPID}
#     comments, \<newline>        nothing
INLINE_INPUT = "97<"
"""Its word is the input itself, and not a file. The descriptor is one that no script is likely to use."""
EMPTY_INPUT = "/dev/null"
"""The word for a here-document with no lines. `''` would be one empty line."""

# The grammar takes quadratic time to recover from some errors, so it is never given much.
_MAX_DEPTH = 40
_MAX_ARITHMETIC_LENGTH = 500
_MAX_PARTS = 60_000

_METACHARACTERS = " \t\n;&|<>()"
_PARENTHESES = {"(": 1, "<(": 1, ">(": 1, ")": -1}
_BLANKS = re.compile(r"(?:[ \t]|\\\n)+")
_COMMENT = re.compile(r"#[^\n]*")
_OPERATOR = re.compile(r"<<<|[<>]\(|&>>?|\d?(?:>>|[<>]&|>\||<>|[<>])|&&|\|[|&]?|;;&?|;&|[;&()\n]")
_HERE_DOCUMENT = re.compile(
    r"""0?<<(?P<dash>-?)[ \t]*(?P<word>(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)"""
)
# `((...))` or `$((...))`, with up to two levels of parentheses inside.
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)\)")
_SINGLE_QUOTED = re.compile(r"'[^']*'")
_ANSI_C_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_ESCAPE_IN_BACKQUOTES = re.compile(r"\\([$`\\])")
_LITERAL_DOLLAR = re.compile(r"\$(?![\w{(@*#?!$-])")
# A run of characters that mean nothing to the shell, or else any one character.
_LITERAL = re.compile(r"""[^\s;&|<>()'"`$\\{}\[\]]+|.""", re.DOTALL)
_QUOTING = re.compile(r"""['"\\]""")
_EXPANDABLE = re.compile(r"[$`\\]")


class _HereDocument(Struct, frozen=True):
    """One whose operator has been read. Its body starts on the next line."""

    word: str
    strips_tabs: bool
    token_index: int
    """Where the body goes."""


def tokenize(script: str) -> list[str]:
    """The tokens, with one space for each run of blanks. Joined, they are a script that does the same."""
    return _Lexer(script, depth=0, parts=itertools.count()).commands()


class _Lexer:
    """Backquotes and here-documents get a lexer of their own, which carries on the `depth` and `parts`."""

    def __init__(self, text: str, depth: int, parts: Iterator[int]) -> None:
        self._text = text
        self._position = 0
        self._depth = depth
        self._parts = parts

    def commands(self, *, in_substitution: bool = False) -> list[str]:
        """Read to the end of the text, or to the parenthesis that closes the substitution."""
        tokens: list[str] = []
        pending: deque[_HereDocument] = deque()
        open_parentheses = 0
        while not self._at_end():
            self._count_part()
            if self._match(_COMMENT):
                continue
            if operator := self._match(_HERE_DOCUMENT):
                tokens += [" ", INLINE_INPUT, " ", "''"]
                pending.append(_HereDocument(operator["word"], bool(operator["dash"]), len(tokens) - 1))
                continue

            token = self._token()
            open_parentheses += _PARENTHESES.get(token, 0)
            if open_parentheses > _MAX_DEPTH:
                raise Unreadable("its parentheses nest too deeply")
            if in_substitution and open_parentheses < 0:
                return tokens

            if token == "<<<":
                tokens += [" ", INLINE_INPUT]
            else:
                tokens.append(token)
            while token == "\n" and pending:
                document = pending.popleft()
                tokens[document.token_index] = self._here_document(document)
        if in_substitution:
            raise Unreadable("a command substitution is not closed")
        return tokens

    def _token(self) -> str:
        if self._match(_BLANKS):
            return " "
        if arithmetic := self._arithmetic("(("):
            return arithmetic
        if operator := self._match(_OPERATOR):
            return operator[0]
        parts = []
        while not self._at_end() and self._text[self._position] not in _METACHARACTERS:
            parts.append(self._word_part(in_double_quotes=False))
        return "".join(parts)

    def _arithmetic(self, opener: str) -> str | None:
        """Taken whole, since `<<` and `#` are operators in it."""
        if not self._looking_at(opener):
            return None
        match = _ARITHMETIC.match(self._text, self._position, self._position + _MAX_ARITHMETIC_LENGTH)
        if not match:
            return None
        for _ in match[0]:  # To the grammar, each character may be a token.
            self._count_part()
        self._position = match.end()
        return match[0]

    def _word_part(self, *, in_double_quotes: bool) -> str:
        self._count_part()
        if self._skip("\\"):
            return self._escaped_character(in_double_quotes=in_double_quotes)
        if not in_double_quotes:
            if quoted := self._match(_SINGLE_QUOTED):
                return quoted[0]
            if quoted := self._match(_ANSI_C_QUOTED):
                text = unescape_ansi_c(quoted[1])
                return _single_quote(text.partition("\0")[0])  # A NUL ends the string, as in C.
        if self._skip("$$"):
            return "${BASHPID}"
        if self._match(_LITERAL_DOLLAR):
            return self._literal_dollar(in_double_quotes=in_double_quotes)
        if arithmetic := self._arithmetic("$(("):
            return arithmetic

        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Unreadable("its quotes and substitutions nest too deeply")
        part = self._enclosed_part() or self._literal(in_double_quotes=in_double_quotes)
        self._depth -= 1
        return part

    def _escaped_character(self, *, in_double_quotes: bool) -> str:
        character = self._text[self._position : self._position + 1]
        self._position += 1
        if character == "\n":  # A line continuation.
            return ""
        if in_double_quotes or character == "'":
            return "\\" + character
        return f"'{character}'"

    def _literal_dollar(self, *, in_double_quotes: bool) -> str:
        if in_double_quotes:
            return "\\$"
        if self._looking_at('"'):  # `$"..."` is a string to translate, and we take it as it stands.
            return ""
        return "'$'"

    def _enclosed_part(self) -> str | None:
        """A part that holds further parts, if one starts here."""
        if self._skip("$("):
            return _command_substitution(self.commands(in_substitution=True))
        if backquoted := self._match(_BACKQUOTED):
            script = _ESCAPE_IN_BACKQUOTES.sub(r"\1", backquoted[1])
            return _command_substitution(self._inner_lexer(script).commands())
        if self._skip("${"):
            return "${" + self._parts_until("}", in_double_quotes=False) + "}"
        if self._skip('"'):
            return '"' + self._parts_until('"', in_double_quotes=True) + '"'
        return None

    def _literal(self, *, in_double_quotes: bool) -> str:
        match = self._match(_LITERAL)
        assert match
        # A quote that had a partner would have been read together with it.
        if match[0] == "`" or (match[0] == "'" and not in_double_quotes):
            raise Unreadable("a quote is not closed")
        return match[0]

    def _parts_until(self, closer: str, *, in_double_quotes: bool) -> str:
        parts = []
        while not self._skip(closer):
            if self._at_end():
                raise Unreadable("a quote or a parameter expansion is not closed")
            parts.append(self._word_part(in_double_quotes=in_double_quotes))
        return "".join(parts)

    def _here_document(self, document: _HereDocument) -> str:
        """Read a body, and give it as one word. As in a here-string, the final newline is implied."""
        delimiter = _QUOTING.sub("", document.word)
        lines = []
        while not self._at_end():
            line = self._line()
            if document.strips_tabs:
                line = line.lstrip("\t")
            if line == delimiter:
                break
            lines.append(line)
        if not lines:
            return EMPTY_INPUT

        body = "\n".join(lines)
        is_quoted = delimiter != document.word  # Any quoting in the word keeps the body from being expanded.
        if is_quoted or not _EXPANDABLE.search(body):
            return _single_quote(body)
        return self._inner_lexer(body)._as_double_quoted()

    def _as_double_quoted(self) -> str:
        """A here-document reads as if in double quotes, except that a double quote is nothing special."""
        parts = []
        while not self._at_end():
            if self._skip(r"\""):
                parts.append(r"\\\"")
            elif self._skip('"'):
                parts.append(r"\"")
            else:
                parts.append(self._word_part(in_double_quotes=True))
        return '"' + "".join(parts) + '"'

    def _inner_lexer(self, text: str) -> "_Lexer":
        return _Lexer(text, self._depth, self._parts)

    def _count_part(self) -> None:
        if next(self._parts) > _MAX_PARTS:
            raise Unreadable("it has too many tokens")

    def _at_end(self) -> bool:
        return self._position >= len(self._text)

    def _looking_at(self, text: str) -> bool:
        return self._text.startswith(text, self._position)

    def _skip(self, text: str) -> bool:
        if not self._text.startswith(text, self._position):
            return False
        self._position += len(text)
        return True

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past the match, if there is one."""
        match = pattern.match(self._text, self._position)
        if match:
            self._position = match.end()
        return match

    def _line(self) -> str:
        end = self._text.find("\n", self._position)
        if end < 0:
            end = len(self._text)
        line = self._text[self._position : end]
        self._position = end + 1
        return line


def _single_quote(text: str) -> str:
    return "'" + text.replace("'", "'\"'\"'") + "'"


def _command_substitution(tokens: list[str]) -> str:
    commands = "".join(tokens).strip() or ":"
    if commands.startswith("<"):
        commands = f"cat {commands}"
    return f"$( {commands})"  # Without the space, a subshell inside would read as arithmetic.
