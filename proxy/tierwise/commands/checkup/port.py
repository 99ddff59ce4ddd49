"""The check of the address on which the proxy is to listen."""

import errno
import socket

from tierwise.commands.checkup import fetching
from tierwise.commands.checkup.findings import Finding, fault, ok
from tierwise.settings import Settings
from tierwise.upstream.http import UpstreamError


def check(settings: Settings) -> Finding:
    """Checks that the port is free, or that Tierwise is the program that has it."""
    place = f"{settings.host} port {settings.port}"
    try:
        _try_binding(settings.host, settings.port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            return fault("port", f"can't listen on {place}: {error.strerror}", "Change host or port.")
        if _is_tierwise(settings.origin(settings.port)):
            return ok("port", f"Tierwise is serving on {place}")
        return fault("port", f"another program has {place}", "Stop it, or choose another with --port.")
    return ok("port", f"{place} is free")


def _try_binding(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((host, port))


def _is_tierwise(origin: str) -> bool:
    try:
        page = fetching.get(origin, "/metrics", timeout=2)
    except (UpstreamError, TimeoutError):
        return False
    return b"tierwise_" in page.body
