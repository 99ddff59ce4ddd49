"""Lines that read from right to left.

CSS can give each line its direction, but then Chromium turns brackets the way of the line before, in code too.
"""

import html
import itertools
import re
import unicodedata

from markupsafe import Markup, escape

from tierwise.archive.text import plain

_BLOCK_TAG = re.compile("(</?span[^>]*>)")
_TAG = re.compile("<[^>]*>")
_LINE = re.compile(".*\n|.+")


def lines(text: str) -> Markup:
    """Gives each run of right-to-left lines a block of its own. Markup may have spans, and other tags within a line."""
    markup = escape(plain.for_page(text))
    if markup.isascii():
        return markup
    pieces = []
    for stretch in _BLOCK_TAG.split(str(markup)):
        for is_right_to_left, run in itertools.groupby(_LINE.findall(stretch), _is_right_to_left):
            joined = "".join(run)
            pieces.append(f'<span dir="rtl">{joined}</span>' if is_right_to_left else joined)
    return Markup("".join(pieces))


def _is_right_to_left(line: str) -> bool:
    """Goes by the first character that has a direction."""
    if line.isascii():
        return False
    directions = map(unicodedata.bidirectional, html.unescape(_TAG.sub("", line)))
    return next((each != "L" for each in directions if each in ("L", "R", "AL")), False)
