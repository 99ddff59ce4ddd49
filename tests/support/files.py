"""Files that a test puts in place."""


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path
