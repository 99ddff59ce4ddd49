"""tierwise serve"""

import logging
from pathlib import Path
from typing import Any

import click

from tierwise.cli import options
from tierwise.common import settings_sources
from tierwise.settings import Settings

log = logging.getLogger("tierwise")

_INTERRUPTED = 130  # the status that a shell would give


@click.command()
@click.option("--port", metavar="PORT", help="The port to listen on. Default: 8787.")
@click.option("--host", metavar="ADDRESS", help="The address to listen on. Default: 127.0.0.1.")
@options.upstream
@options.data_dir
@options.store
@click.option("--workers", metavar="N", help="Processes to serve with. Default: 1.")
@options.budget
@options.holdout
@options.config
@click.option("--shadow", is_flag=True, default=None, help="Rewrite nothing, and report what would have been saved.")
@options.self_manage
@options.memory
@click.option("--single-user", is_flag=True, default=None, help="Treat every API key as the same person's.")
@click.option("--log-format", metavar="text|json", help="json writes one line for each request. Default: text.")
def serve(config: Path | None, **flags: Any) -> None:
    """Run the proxy.

    Give your app the base URL that it prints. The app keeps its own key.
    A flag outranks a variable such as TIERWISE_BUDGET, which outranks --config.
    """
    from tierwise.server import serving as server

    try:
        with options.plain_errors():
            settings = settings_sources.load(config, **flags)
            if settings.log_format == "json":
                _serve_in_json(settings)
            else:
                server.serve(settings, lambda port: click.echo(_banner(settings, port)))
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


def _serve_in_json(settings: Settings) -> None:
    """Logs the banner, and an error at the start, so that the output has nothing but JSON."""
    from tierwise.server import serving as server

    try:
        with options.plain_errors():
            server.serve(settings, lambda port: log.info("%s", _banner(settings, port), extra={"port": port}))
    except click.ClickException as error:
        log.error("%s", error.message)
        raise SystemExit(error.exit_code) from None


def _banner(settings: Settings, port: int) -> str:
    origin = settings.origin(port)
    mode = " in shadow mode" if settings.shadow else ""
    if settings.holdout and not settings.shadow:
        mode = f" with a holdout of {settings.holdout * 100:g}%"
    upstream = "each API's vendor"
    if settings.upstream:
        upstream, _, _ = settings.upstream.partition("?")  # the query may hold a key
    return (
        f"Tierwise is serving{mode}. Use this base URL: {origin}/v1\n"
        f"  Anthropic's clients take it without /v1.\n"
        f"  Upstream: {upstream}   Budget: {settings.budget:,} tokens   Archive: {_archive(settings)}"
    )


def _archive(settings: Settings) -> str:
    if settings.stores_in_memory:
        return f"in memory only, up to {settings.store_megabytes:,} MB"
    if settings.postgresql_url:
        return "PostgreSQL"
    if settings.archive_key_env:
        return f"{settings.data_dir}, encrypted"
    return str(settings.data_dir)
