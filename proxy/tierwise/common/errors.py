"""Errors that several folders raise, and that the server turns into a response."""

import re

from tierwise_core.common.format2 import SideCall


class Rejected(Exception):
    """A request that we answer ourselves, with an error. What its message quotes follows ": " or ", not "."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def unquoted(self) -> str:
        """The message without anything that it quotes of the request, for the log."""
        cause, *_ = re.split(": |, not ", str(self))
        return cause


class SideError(Exception):
    """A side call gave nothing to use. The message says why, and holds nothing of the conversation."""

    charge: SideCall | None = None  # the failed call, to be booked on the request that set it off
