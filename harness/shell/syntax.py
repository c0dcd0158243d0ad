r"""Tokenize and parse shell scripts, working around the faults of tree-sitter-bash.

The grammar loses its way in here-documents (`cat <<EOF > f; cmd`, a body line that starts like the
delimiter), joins neighbouring backquotes, and splits a word at a line continuation. So a lexer of our own
rewrites these forms first, and the grammar never sees them:

    <<EOF ... EOF, <<< word     97< 'the text'
    `command`                   $( command)
    $(< file)                   $( cat < file)
    $'a\tb', a\ b               single quotes
    $$                          ${BASHPID}
    comments, \<newline>        nothing
"""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from harness.shell.values import AnalysisError

INLINE_INPUT = "97<"
"""Redirects from its word itself, not from a file. The descriptor is one that no script is likely to use."""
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

# The grammar reads these as operators wherever they stand. To the shell they are plain words outside [[ ]].
_FALSE_OPERATORS = frozenset(["[", "]", "==", "=~"])

# A command starts after each of these, so a newline that follows one is mere layout.
_CONTROL_OPERATORS = frozenset(["&&", "||", "|", "|&", "(", ";", ";;", "&"])
_RESERVED_WORDS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "{"])

_ANSI_C_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
# For `echo`, an octal number starts with 0, and a backslash before a quote stays.
_ECHO_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|0[0-7]{0,3}|[^0-7'"])""")
_ESCAPED_CHARACTERS = {
    "a": "\a",
    "b": "\b",
    "e": "\x1b",
    "E": "\x1b",
    "f": "\f",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "v": "\v",
    "\\": "\\",
    "'": "'",
    '"': '"',
}


class AndOrLink(Struct, frozen=True):
    """One `&& command` or `|| command` of an AND-OR list."""

    previous: Node
    operator: str
    command: Node
    redirects: Sequence[Node]


class _HereDocument(Struct, frozen=True):
    """A here-document whose operator has been read. Its body starts on the next line."""

    word: str
    strips_tabs: bool
    token_index: int
    """The index of the token that the body will replace."""


def parse(script: str) -> Node:
    """Return the root of the script's syntax tree.

    Raises AnalysisError if the grammar finds an error, which it now and then does in a valid script.
    """
    source = _quote_false_operators(_tokenize(script))
    root = Parser(_bash_grammar()).parse(source.encode(errors="replace")).root_node
    if root.has_error:
        raise AnalysisError("the grammar finds an error in it")
    return root


def significant_tokens(script: str) -> list[str]:
    """Return the tokens without blanks and empty lines, and with `;` after every command."""
    kept: list[str] = []
    at_command_start = True
    for token in [*_tokenize(script), "\n"]:
        if token == "\n":
            token = ";"
        if token == " " or (token == ";" and at_command_start):
            continue

        # A word is reserved only where a command starts: `echo then` opens nothing.
        is_reserved = at_command_start and token in _RESERVED_WORDS
        ends_function_header = token == ")" and kept[-1:] == ["("]
        at_command_start = token in _CONTROL_OPERATORS or is_reserved or ends_function_header
        kept.append(token)
    return kept


def text_of(node: Node | None) -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


def field_text(node: Node, field: str) -> str:
    """Return the text of the node's field, or an empty string if it has none."""
    return text_of(node.child_by_field_name(field))


def children_of_type(node: Node, kind: str) -> list[Node]:
    return [child for child in node.named_children if child.type == kind]


def unroll_and_or(node: Node, redirects: Sequence[Node]) -> tuple[Node, list[AndOrLink]]:
    """Return the first command of an AND-OR list, and the links that follow it.

    The grammar reads `a && b && c` as `(a && b) && c`, so a long list is a tree too deep to recurse into.
    It also hangs the redirections of `a && b > f` on the whole list, though they are those of `b`.
    """
    links = []
    while node.type == "list":
        left = node.children[0]
        previous = left
        if left.type == "list":
            previous = left.children[-1]
        links.append(AndOrLink(previous, node.children[1].type, node.children[-1], redirects))

        if left.type == "redirected_statement" and left.children[0].type == "list":
            node = left.children[0]
            redirects = left.children[1:]
        else:
            node = left
            redirects = ()
    links.reverse()
    return node, links


def split_if(node: Node) -> tuple[list[Node], list[list[Node]]]:
    """Return the condition of an `if`, and its branches. Without an `else`, the last branch is empty."""
    condition: list[Node] = []
    branches: list[list[Node]] = []
    # The condition and the first branch have no nodes of their own. Only the `then` parts them.
    current = condition
    for child in node.children:
        if child.type == "then":
            current = []
            branches.append(current)
        elif child.type in ("elif_clause", "else_clause"):
            branches.append(child.named_children)
        elif child.is_named:
            current.append(child)
    if not children_of_type(node, "else_clause"):
        branches.append([])
    return condition, branches


def unescape_ansi_c(text: str) -> str:
    """Decode backslash escapes as `$'...'` and the format of `printf` do."""
    return _ANSI_C_ESCAPE.sub(_decode_escape, text)


def unescape_echo(text: str) -> str:
    """Decode backslash escapes as `echo -e` and `printf %b` do."""
    return _ECHO_ESCAPE.sub(_decode_escape, text)


def _tokenize(script: str) -> list[str]:
    """Return the tokens, with one space for each run of blanks. Joined, they are an equivalent script."""
    return _Lexer(script, depth=0, parts=itertools.count()).commands()


class _Lexer:
    """Splits text into tokens, and rewrites those that the grammar would misread.

    Backquotes and here-documents get a lexer of their own, which inherits `depth` and `parts`.
    """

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
                raise AnalysisError("its parentheses nest too deeply")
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
            raise AnalysisError("a command substitution is not closed")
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
        """Read an arithmetic expression as one token, since `<<` and `#` are operators in it."""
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
            raise AnalysisError("its quotes and substitutions nest too deeply")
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
        """Read a substitution, a `${...}` or a double-quoted string, if one starts here."""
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
            raise AnalysisError("a quote is not closed")
        return match[0]

    def _parts_until(self, closer: str, *, in_double_quotes: bool) -> str:
        parts = []
        while not self._skip(closer):
            if self._at_end():
                raise AnalysisError("a quote or a parameter expansion is not closed")
            parts.append(self._word_part(in_double_quotes=in_double_quotes))
        return "".join(parts)

    def _here_document(self, document: _HereDocument) -> str:
        """Read a body, and return it as one word. As in a here-string, the final newline is implied."""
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
        """Return the body of an unquoted here-document as the equivalent double-quoted string."""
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
            raise AnalysisError("it has too many tokens")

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


def _decode_escape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        return chr(int(code, 8) & 0xFF)  # Three octal digits can exceed a byte, and bash keeps the low bits.
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _ESCAPED_CHARACTERS.get(code, escape[0])


@functools.cache
def _bash_grammar() -> Language:
    return Language(tree_sitter_bash.language())


def _quote_false_operators(tokens: list[str]) -> str:
    pieces = []
    in_conditional = False
    for token in tokens:
        if token == "[[":
            in_conditional = True
        elif token == "]]":
            in_conditional = False
        elif token in _FALSE_OPERATORS and not in_conditional:
            token = f"'{token}'"
        pieces.append(token)
    return "".join(pieces) + "\n"
