"""Errors that several folders raise, and that the server turns into a response."""


class Rejected(Exception):
    """A request that we answer ourselves, with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class SideError(Exception):
    """A side call gave nothing to use. The message says why, and holds nothing of the conversation."""
