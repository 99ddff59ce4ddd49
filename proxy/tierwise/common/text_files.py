"""Text files as people save them."""

import codecs


def decoded(raw: bytes) -> str:
    """UTF-8, UTF-16 with its mark, or else Windows-1252; with plain newlines. The end may be cut in mid-character."""
    encoding = "utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(raw)
    except UnicodeError:
        text = raw.decode("cp1252" if encoding == "utf-8-sig" else encoding, errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
