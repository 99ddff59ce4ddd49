"""Errors that several folders raise, and that the server turns into a response."""


class Rejected(Exception):
    """A request that we answer ourselves, with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
