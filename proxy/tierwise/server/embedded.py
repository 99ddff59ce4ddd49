"""A proxy in this process, for commands that bring their own traffic."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_settings import PydanticBaseSettingsSource

from tierwise.server.app import create_app
from tierwise.server.serving import in_thread
from tierwise.settings import Settings, SettingsError

_LOOPBACK = "127.0.0.1"


class OwnSettings(Settings):
    """Deaf to TIERWISE_* variables, whose routes and folders are meant for the user's real traffic."""

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)


@contextlib.contextmanager
def serving(upstream: str, port: int = 0, clock: Callable[[], float] = time.time, **settings: Any) -> Iterator[str]:
    """Yields the proxy's origin, on loopback."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise SettingsError(f"can't listen on port {port}: {error.strerror}") from None
    with listener:
        app = create_app(OwnSettings(upstream=upstream, single_user=True, **settings), clock, private=True)
        with in_thread(app, listener):
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
