"""Ways to damage an archive's file."""

import os


def overwrite(path, at, size):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"\xa5" * size)


def replace(path):
    (other := path.with_name("other")).write_bytes(b"\xa5" * path.stat().st_size)
    other.replace(path)


DAMAGE = {
    "garbage header": lambda path: overwrite(path, 0, 100),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut in its last page": lambda path: os.truncate(path, path.stat().st_size - 1000),
    "cut to one byte": lambda path: os.truncate(path, 1),
    "emptied": lambda path: os.truncate(path, 0),
    "replaced": replace,
}
