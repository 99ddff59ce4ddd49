"""A proxy in this process, for commands that bring their own traffic."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_settings import PydanticBaseSettingsSource

from tierwise.server.app import create_app
from tierwise.server.serving import in_thread, port_of
from tierwise.settings import Settings, SettingsError

_LOOPBACK = "127.0.0.1"


class OwnSettings(Settings):
    """Settings that ignore the TIERWISE_* variables, whose routes and folders are meant for the user's real traffic."""

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)


@contextlib.contextmanager
def serving(
    upstream: str,
    port: int = 0,
    clock: Callable[[], float] = time.time,
    **settings: Any,
) -> Iterator[str]:
    """Runs a proxy on loopback while the block runs, and yields its origin."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise SettingsError(f"can't listen on port {port}: {error.strerror}") from None
    with listener:
        own_settings = OwnSettings(upstream=upstream, single_user=True, **settings)
        app = create_app(own_settings, clock, private=True, may_trace=False)
        with in_thread(app, listener):
            yield f"http://{_LOOPBACK}:{port_of(listener)}"
