"""The names of tenants, users and projects, and the spellings that one name has."""

import unicodedata

from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import printable


def in_header(value: str) -> str:
    """Returns the name that is stored for a header's value, which has arrived as Latin-1."""
    return format2.mended_name(format1.storable_name(value))


def spellings(name: str) -> list[str]:
    """Returns each form in which a name may be stored: composed or not, since they look alike, and cut if too long."""
    name = printable(name)
    found = [name]
    for form in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        found.append(format1.storable_name(form))
        found.append(in_header(form.encode().decode("latin-1")))
    return list(dict.fromkeys(found))
