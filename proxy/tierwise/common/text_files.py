"""Text files as people save them."""

import codecs

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decoded(raw: bytes) -> str:
    """Reads UTF-8, UTF-16 with its mark, or else Windows-1252, and gives the text plain newlines."""
    if raw.startswith(UTF16_MARKS):
        text = _decode(raw, "utf-16", fallback="utf-16")
    else:
        text = _decode(raw, "utf-8-sig", fallback="cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes, encoding: str, fallback: str) -> str:
    # The bytes may be only the start of a file, and an incremental decoder lets them end in mid-character.
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        return decoder.decode(raw)
    except UnicodeError:
        return raw.decode(fallback, errors="replace")
