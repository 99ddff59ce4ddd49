"""The interface that every API implements."""

from tierwise_core.apis.replies import ReplyFormat
from tierwise_core.apis.requests import RequestFormat


class Api(RequestFormat, ReplyFormat):
    """All that we know of one wire format. Messages are edited in that format, and never translated."""
