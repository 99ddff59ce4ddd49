"""The commands, for clients that keep slash commands to themselves."""

import asyncio
from functools import partial
from typing import Literal

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tierwise.archive.browse import Archive
from tierwise.archive.reassembly import restored
from tierwise.common.catalog import Catalog
from tierwise.common.routes import budget_for, model_behind
from tierwise.engine.parts import Parts
from tierwise.server.admin.refusals import problem
from tierwise.server.small_bodies import read_body
from tierwise_core.common.transcript import Command
from tierwise_core.steering import commands

_MOST_BYTES = 20_000


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    instructions: str = ""


def routes(parts: Parts) -> list[Route]:
    summarize = partial(_queue, parts, "summarize")
    compact = partial(_queue, parts, "compact")
    return [
        Route("/conversations/{id}/summarize", summarize, methods=["POST"]),
        Route("/conversations/{id}/compact", compact, methods=["POST"]),
        Route("/conversations/{id}/context", partial(_context, parts)),
    ]


async def _queue(parts: Parts, name: Literal["summarize", "compact"], request: Request) -> Response:
    """Leaves a command for the conversation's next request, which brings the credential that a summary needs."""
    try:
        options = await _options_of(request)
    except HTTPException as error:
        return problem(error.status_code, error.detail)
    archive = Archive(parts.database)
    conversation = await asyncio.to_thread(archive.find, request.path_params["id"])
    command = Command(name, options.instructions)
    await parts.database.run(parts.store.queue, conversation.id, command)
    return JSONResponse({"conversation": conversation.id, "queued": name}, 202)


async def _options_of(request: Request) -> _Options:
    raw = await read_body(request, _MOST_BYTES)
    try:
        return msgspec.json.decode(raw or b"{}", type=_Options)
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f'The body should be empty, or JSON such as {{"instructions": "…"}}: {error}'
        raise HTTPException(400, message) from None


def _context(parts: Parts, request: Request) -> Response:
    """Says what /context would say after the conversation's latest request."""
    archive = Archive(parts.database)
    conversation = archive.find(request.path_params["id"])
    latest = archive.requests(conversation)[-1]
    history, view = restored(archive, parts.reader, conversation, latest)
    settings = parts.settings
    model = conversation.model
    profile = Catalog(settings.model_overrides).profile(model_behind(settings, model), alias=model)
    text = commands.describe_context(history, view, budget_for(settings, model, profile))
    return PlainTextResponse(f"{text}\n")
