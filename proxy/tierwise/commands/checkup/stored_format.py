"""The check of an archive's format, which is the same for either store."""

from tierwise.archive.schema import MIGRATIONS
from tierwise.commands.checkup.findings import Finding, fault, ok


def check_format(name: str, verdict: str, version: int) -> Finding:
    """Checks that we can read a format. `verdict` says what else was found about the archive."""
    newest = len(MIGRATIONS)
    if version > newest:
        return fault("store", f"{name} has format {version}, from a newer Tierwise", "Upgrade Tierwise.")
    text = f"{name} {verdict}, in format {version}"
    if version < newest:
        text += "; the next start upgrades it"
    return ok("store", text)
