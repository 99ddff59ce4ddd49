"""The interface that every API implements.

This file says how an API is reached, `fields.py` and `messages.py` how its requests are read, `requests.py` how they
are edited, and `replies.py` both for its responses.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

from tierwise_core.apis.citations import CitationFormat
from tierwise_core.apis.replies import ReplyFormat
from tierwise_core.apis.requests import RequestFormat

Purpose = Literal["answer", "count", "compact"]  # what a client asks of an endpoint
Header = tuple[str, str]


class RefusalWording(NamedTuple):
    """Patterns for the errors that we can mend, as the servers of one API word them."""

    overflow: tuple[str, ...] = ()  # the prompt is larger than the window
    before_window: tuple[str, ...] = ()  # in such an error, the words before the size of the window
    before_count: tuple[str, ...] = ()  # and those before the size of the prompt
    thinking: tuple[str, ...] = ()  # thinking is tied to a history that has changed
    usage_option: tuple[str, ...] = ()  # the server doesn't know the field by which we ask for usage


class Api(RequestFormat, ReplyFormat):
    """All that we know of one wire format. Messages are edited in that format, and never translated."""

    name: ClassVar[str]  # it enters stored hashes, so it must never change
    path: ClassVar[str]  # where a model answers, after /v1
    # A pattern for what the base URLs of clients put before that path.
    path_prefix: ClassVar[str] = r"(?:/(?:api|openai|anthropic|backend-api|codex|v\d\w*|deployments/[^/]+))*"
    subroutes: ClassVar[Mapping[str, Purpose]] = {}  # the endpoints below that path, which take a history too
    sdk_adds_version: ClassVar[bool] = False  # the vendor's SDKs put the /v1 after a base URL, and not in it
    vendor: ClassVar[str]  # the base URL to use when the settings name none
    key_variable: ClassVar[str]  # the environment variable in which the vendor's SDKs look for a key
    version_headers: ClassVar[tuple[Header, ...]] = ()  # to send with a request of our own
    native_models: ClassVar[tuple[str, ...]] = ()  # how the names begin of models that are best called in this API
    citations: ClassVar[CitationFormat | None] = None  # if answers cite a request's documents by their number
    most_tools: ClassVar[int | None] = None  # that the vendor takes in a request, if apps come near it
    refusal_wording: ClassVar[RefusalWording]

    @abstractmethod
    def key_header(self, key: str) -> Header:
        """Returns the header that carries a key to the vendor."""

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        """Tells whether a request to a route that we only pass on bears the signs of this API's clients."""
        return False
