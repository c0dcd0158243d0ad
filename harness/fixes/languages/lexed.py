"""Any language that Pygments has a lexer for, such as Perl or Ruby, without its comments and layout."""

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype

_ENDS_CODE = tuple(";,{})'\"")


def essence_of(code: str, language: str) -> str:
    """Raises ValueError for a language with no lexer."""
    pieces: list[str] = []
    starts_line = True
    for kind, text in get_lexer_by_name(language).get_tokens(code):
        # A lexer only guesses, and may take the `#` of a pattern such as `s|[ #]x||` for a comment's.
        may_be_comment = starts_line or pieces[-1].endswith(_ENDS_CODE)
        if is_token_subtype(kind, String):
            pieces.append(text)
        elif not (is_token_subtype(kind, Comment) and may_be_comment):
            pieces += text.split()
        starts_line = not pieces or text.rstrip(" \t").endswith("\n") or (starts_line and not text.strip())
    return "\0".join(pieces)
