"""What the server's requests share: the engine, and the ways to the providers."""

import contextlib
from collections.abc import AsyncIterator, Callable

from tierwise.common.scope import Scopes
from tierwise.engine.engine import Engine
from tierwise.server.measuring import Measuring
from tierwise.server.report.reporter import Reporter
from tierwise.server.signatures import Signatures
from tierwise.settings import Settings
from tierwise.upstream import litellm_library
from tierwise.upstream.http import Http
from tierwise.upstream.renewals import Renewals
from tierwise.upstream.router import Router


class Shared:
    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self.settings = settings
        self.engine = Engine(settings, clock=clock)
        self.scopes = Scopes(settings, self.engine.parts.database.secret)
        self.router = Router(settings, self.scopes)
        self.signatures = Signatures(settings, clock)
        self.reporter = Reporter(self.engine.parts)
        self.measuring = Measuring(self.engine.parts)
        self.renewals = Renewals()
        self.explained: set[str] = set()  # notices that the log gives only once

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.router.http = Http(self.settings.upstream_timeout)
        try:
            async with self.engine:
                yield
                await self.measuring.finish()
        finally:
            await self.router.http.close()
            await litellm_library.close()
            await self.reporter.close()
