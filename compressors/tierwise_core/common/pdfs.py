"""How many pages a PDF has. Providers bill by the page, and a file's size says little of that."""

import base64
from hashlib import sha256
from io import BytesIO

from tierwise_core.common.caches import BoundedCache

_MOST_PAGES = 1000  # no provider takes more
_MOST_GUESSED_PAGES = 20  # a large file may be one scan, and a guess must not empty the budget
_CHARS_PER_PAGE = 70_000  # of base64, in a usual file
_MOST_STREAM_BYTES = 1_000_000  # pypdf unpacks no more than this at once, and repairs no larger file
_MOST_OBJECTS = 200_000
_MOST_READS = 500_000  # about a second of work

_known: BoundedCache[bytes, int] = BoundedCache(10_000)


def pages_in(encoded: str) -> int:
    """Counts the pages of a PDF in base64. If the file is broken, locked or too involved, it guesses by size."""
    data = encoded.encode(errors="replace")
    key = sha256(data).digest()
    pages = _known.get(key)
    if pages:
        return pages
    try:
        pages = _stated_pages(base64.b64decode(data))
    except Exception:  # pypdf raises errors of many kinds on a bad file
        pages = min(len(data) // _CHARS_PER_PAGE, _MOST_GUESSED_PAGES)
    return _known.put(key, min(max(1, pages), _MOST_PAGES))


def _stated_pages(file: bytes) -> int:
    """Reads the count at the root of the page tree, and so opens no page."""
    import pypdf  # it takes a quarter of a second, and most traffic has no PDF

    limits = pypdf.Configuration(
        maximum_declared_stream_length=_MOST_STREAM_BYTES,
        stream_decoding_work_maximum_length=4 * _MOST_STREAM_BYTES,
        zlib_maximum_output_length=_MOST_STREAM_BYTES,
        lzw_maximum_output_length=_MOST_STREAM_BYTES,
        brotli_maximum_output_length=_MOST_STREAM_BYTES,
        run_length_maximum_output_length=_MOST_STREAM_BYTES,
        jbig2dec_binary=None,  # a client's file must never start a program
    )
    with pypdf.apply_configuration(limits):
        reader = pypdf.PdfReader(
            _RationedFile(file), xref_stream_maximum_entries=_MOST_OBJECTS, xref_rebuild_maximum_entries=_MOST_OBJECTS
        )
        return int(reader.root_object["/Pages"]["/Count"])  # type: ignore[index]


class _RationedFile(BytesIO):
    """A file that can be read only so often. pypdf would go through a huge broken one line by line."""

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            raise ValueError("the file takes too long to read")
        return super().read(size)
