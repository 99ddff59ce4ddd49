"""Turns the structs that we work with into the bytes of the stored format, and back.

Every field is named on both sides, so that a working struct can be renamed or reordered without changing what is
stored. Reading raises `msgspec.DecodeError` if the bytes are damaged.
"""

from collections.abc import Iterable

from msgspec import json, msgpack

from tierwise_core.common import format1, format2
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.account import Account, Cached
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Bucket, LogEntry, Summary, Tool, View
from tierwise_core.memory.screening import PhraseHash, Tombstone
from tierwise_core.steering.rounds import Rounds

NO_VIEW = View()


def pack_state(state: State) -> bytes:
    """Packs a state without its view, which is stored apart since many requests share it."""
    stored = format2.State(
        shadow=state.is_shadow,
        account=_stored_account(state.account),
        length=state.length,
        tail=state.tail,
        at=state.at,
        preamble=state.preamble,
        left=state.left,
        wait_for=state.wait_for,
        scale=state.token_ratio,
        model=state.model,
        window=state.window,
        window_until=state.window_until,
        unedited_until=state.unedited_until,
        counted=state.counted,
        received=state.received,
        planned=state.planned,
        hinted=state.hinted,
    )
    return json.encode(stored)


def unpack_state(data: bytes, view: View = NO_VIEW) -> State:
    stored = json.decode(data, type=format2.State)
    return State(
        view=view,
        is_shadow=stored.shadow,
        account=_working_account(stored.account),
        length=stored.length,
        tail=stored.tail,
        at=stored.at,
        preamble=stored.preamble,
        left=stored.left,
        wait_for=stored.wait_for,
        token_ratio=stored.scale,
        model=stored.model,
        window=stored.window,
        window_until=stored.window_until,
        unedited_until=stored.unedited_until,
        counted=stored.counted,
        received=stored.received,
        planned=stored.planned,
        hinted=stored.hinted,
    )


def pack_command(command: Command) -> str:
    stored = format1.Command(name=command.name, instructions=command.instructions)
    return json.encode(stored).decode()


def unpack_command(text: str) -> Command:
    stored = json.decode(text, type=format1.Command)
    return Command(name=stored.name, instructions=stored.instructions)


def pack_rounds(rounds: Rounds) -> bytes:
    stored = format1.Rounds(
        earlier=rounds.earlier,
        answer=rounds.answer,
        results=rounds.results,
        log=rounds.log,
        chosen=tuple(map(_stored_summary, rounds.chosen)),
    )
    return msgpack.encode(stored)


def unpack_rounds(data: bytes) -> Rounds:
    stored = msgpack.decode(data, type=format1.Rounds)
    return Rounds(
        earlier=stored.earlier,
        answer=stored.answer,
        results=stored.results,
        log=stored.log,
        chosen=tuple(map(_working_summary, stored.chosen)),
    )


def pack_summary(summary: Summary) -> bytes:
    return msgpack.encode(_stored_summary(summary))


def unpack_summary(data: bytes) -> Summary:
    return _working_summary(msgpack.decode(data, type=format1.Summary))


def pack_tombstone(tombstone: Tombstone) -> bytes:
    stored = format2.Tombstone(
        subject=_stored_phrase(tombstone.subject),
        value=_stored_phrase(tombstone.value),
        quote=_stored_phrase(tombstone.quote),
        node=tombstone.node,
        format=tombstone.format,
    )
    return msgpack.encode(stored)


def unpack_tombstone(data: bytes) -> Tombstone:
    stored = msgpack.decode(data, type=format2.Tombstone)
    return Tombstone(
        subject=_working_phrase(stored.subject),
        value=_working_phrase(stored.value),
        quote=_working_phrase(stored.quote),
        node=stored.node,
        format=stored.format,
    )


def stored_view(view: View) -> format1.View:
    """Converts a view without its buckets, which are stored apart since many views share them."""
    return format1.View(
        tail=view.whole_from,
        anchors=view.marker_positions,
        tools=tuple(map(_stored_tool, view.tools)),
        summary=_stored_summary(view.summary) if view.summary else None,
        chosen=tuple(map(_stored_summary, view.chosen)),
        log=tuple(map(_stored_log_entry, view.log)),
        is_scrubbed=view.is_scrubbed,
    )


def working_view(stored: format1.View, buckets: Iterable[format1.Bucket]) -> View:
    return View(
        buckets=tuple(map(_working_bucket, buckets)),
        whole_from=stored.tail,
        marker_positions=stored.anchors,
        tools=tuple(map(_working_tool, stored.tools)),
        summary=_working_summary(stored.summary) if stored.summary else None,
        chosen=tuple(map(_working_summary, stored.chosen)),
        log=tuple(map(_working_log_entry, stored.log)),
        is_scrubbed=stored.is_scrubbed,
    )


def stored_bucket(bucket: Bucket) -> format1.Bucket:
    return format1.Bucket(
        start=bucket.start,
        end=bucket.end,
        kind=bucket.kind,
        tier=bucket.tier,
        tokens=bucket.tokens,
        messages=bucket.messages,
        roles=bucket.roles,
        tags=bucket.tags,
    )


def _working_bucket(stored: format1.Bucket) -> Bucket:
    return Bucket(
        start=stored.start,
        end=stored.end,
        kind=stored.kind,
        tier=stored.tier,
        tokens=stored.tokens,
        messages=stored.messages,
        roles=stored.roles,
        tags=stored.tags,
    )


def _stored_account(account: Account) -> format2.Account:
    is_same = account.view_cache == account.direct_cache
    return format2.Account(
        direct_cache=tuple(map(_stored_cached, account.direct_cache)),
        view_cache=None if is_same else tuple(map(_stored_cached, account.view_cache)),
        direct_cost=account.direct_cost,
        view_cost=account.view_cost,
        summarised=account.summarised,
        lead=account.lead,
        unread=account.unread,
        stake=account.stake,
        sent_ratio=account.sent_ratio,
        direct_ratio=account.direct_ratio,
        answered=account.answered,
    )


def _working_account(stored: format2.Account) -> Account:
    view_cache = stored.direct_cache if stored.view_cache is None else stored.view_cache
    return Account(
        direct_cache=tuple(map(_working_cached, stored.direct_cache)),
        view_cache=tuple(map(_working_cached, view_cache)),
        direct_cost=stored.direct_cost,
        view_cost=stored.view_cost,
        summarised=stored.summarised,
        lead=stored.lead,
        unread=stored.unread,
        stake=stored.stake,
        sent_ratio=stored.sent_ratio,
        direct_ratio=stored.direct_ratio,
        answered=stored.answered,
    )


def _stored_cached(cached: Cached) -> format2.Cached:
    return format2.Cached(
        lane=cached.lane,
        position=cached.position,
        used=cached.used,
        lifetime=cached.lifetime,
        is_exact=int(cached.is_exact),
    )


def _working_cached(stored: format2.Cached) -> Cached:
    return Cached(
        lane=stored.lane,
        position=stored.position,
        used=stored.used,
        lifetime=stored.lifetime,
        is_exact=bool(stored.is_exact),
    )


def _stored_summary(summary: Summary) -> format1.Summary:
    return format1.Summary(start=summary.start, end=summary.end, text=summary.text, log=summary.log)


def _working_summary(stored: format1.Summary) -> Summary:
    return Summary(start=stored.start, end=stored.end, text=stored.text, log=stored.log)


def _stored_tool(tool: Tool) -> format1.Tool:
    return format1.Tool(name=tool.name, wire=tool.wire, tokens=tool.tokens)


def _working_tool(stored: format1.Tool) -> Tool:
    return Tool(name=stored.name, wire=stored.wire, tokens=stored.tokens)


def _stored_log_entry(entry: LogEntry) -> format1.LogEntry:
    return format1.LogEntry(text=entry.text, is_noted=entry.is_noted)


def _working_log_entry(stored: format1.LogEntry) -> LogEntry:
    return LogEntry(text=stored.text, is_noted=stored.is_noted)


def _stored_phrase(phrase: PhraseHash) -> format1.PhraseHash:
    return format1.PhraseHash(words=phrase.words, hash=phrase.hash)


def _working_phrase(stored: format1.PhraseHash) -> PhraseHash:
    return PhraseHash(words=stored.words, hash=stored.hash)
