"""Any language that Pygments has a lexer for, such as Perl or Ruby, without its comments and layout."""

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype


def essence_of(code: str, language: str) -> str:
    """Raises ValueError for a language with no lexer."""
    pieces = []
    previous = "\n"
    for kind, text in get_lexer_by_name(language).get_tokens(code):
        # A lexer only guesses, and may take the `#` of a pattern such as `s/^#x//` for a comment's.
        is_comment = is_token_subtype(kind, Comment) and previous[-1] in " \t\n;"
        previous = text or previous
        if is_token_subtype(kind, String):
            pieces.append(text)
        elif not is_comment:
            pieces += text.split()
    return "\0".join(pieces)
