"""The commands, for clients that keep slash commands to themselves."""

import asyncio
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tierwise.archive.browse import Archive
from tierwise.archive.restore import restored
from tierwise.engine.parts import Parts
from tierwise.server.admin.access import problem
from tierwise_core.common.transcript import Command
from tierwise_core.steering import commands

_MOST_BYTES = 20_000


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    instructions: str = ""


def routes(parts: Parts) -> list[Route]:
    archive = Archive(parts.database)

    def queueing(name: Literal["summarize", "compact"]) -> Route:
        async def queue(request: Request) -> Response:
            """The summary needs the conversation's credential, so its next request carries the command out."""
            raw = b""
            async for chunk in request.stream():
                if len(raw := raw + chunk) > _MOST_BYTES:
                    return problem(413, f"The body may have {_MOST_BYTES} bytes.")
            try:
                options = msgspec.json.decode(raw or b"{}", type=_Options)
            except (msgspec.DecodeError, UnicodeError) as error:
                return problem(400, f'The body should be empty, or JSON such as {{"instructions": "…"}}: {error}')
            conversation = await asyncio.to_thread(archive.find, request.path_params["id"])
            await parts.database.run(parts.store.queue, conversation.id, Command(name, options.instructions))
            return JSONResponse({"conversation": conversation.id, "queued": name}, 202)

        return Route(f"/conversations/{{id}}/{name}", queue, methods=["POST"])

    def context(request: Request) -> Response:
        conversation = archive.find(request.path_params["id"])
        history, view = restored(archive, parts.reader, conversation, archive.requests(conversation)[-1])
        return PlainTextResponse(commands.describe_context(history, view, parts.settings.budget) + "\n")

    return [queueing("summarize"), queueing("compact"), Route("/conversations/{id}/context", context)]
