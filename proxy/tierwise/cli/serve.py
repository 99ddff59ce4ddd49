"""tierwise serve"""

import logging
import socket
from pathlib import Path
from typing import Any

import click

from tierwise import settings as configuration
from tierwise.cli import options
from tierwise.settings import Settings

DRAIN_SECONDS = 120
_KEEP_ALIVE_SECONDS = 75  # longer than clients' and load balancers' own, so that they close first


@click.command()
@click.option("--port", metavar="PORT", help="Default: 8787.")
@click.option("--host", help="Default: 127.0.0.1.")
@options.upstream
@options.data_dir
@options.budget
@options.config
@click.option("--shadow", is_flag=True, default=None, help="Rewrite nothing, and report what would have been saved.")
@options.self_manage
@options.memory
@click.option("--single-user", is_flag=True, default=None, help="Treat every key as one tenant.")
def serve(config: Path | None, **flags: Any) -> None:
    """Run the proxy."""
    import uvicorn

    from tierwise.app import create_app

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("tierwise").setLevel(logging.INFO)
    with options.plain_errors():
        settings = configuration.load(config, **flags)
        listener = _bind(settings)
        app = create_app(settings)
    listener.listen(2048)
    click.echo(_banner(settings, listener.getsockname()[1]))
    server = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    try:
        uvicorn.Server(server).run([listener])
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _bind(settings: Settings) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise click.ClickException(f"can't listen on {settings.host} port {settings.port}: {error.strerror}") from None
    return listener


def _banner(settings: Settings, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    upstream = settings.upstream.partition("?")[0] if settings.upstream else "each API's vendor"
    return (
        f"Tierwise is serving{' in shadow mode' if settings.shadow else ''}. Use this base URL: {origin}/v1\n"
        f"  Anthropic's clients take it without /v1.\n"
        f"  Upstream: {upstream}   Budget: {settings.budget:,} tokens   Archive: {settings.data_dir}"
    )
