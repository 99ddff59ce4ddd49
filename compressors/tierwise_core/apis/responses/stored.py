"""What the provider keeps of Responses: a response that a request goes on from, and items that it names by their id."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.body import Body
from tierwise_core.apis.caching import MARKER_FIELDS
from tierwise_core.apis.messages import Items
from tierwise_core.apis.replies import number_at, object_at, objects, without
from tierwise_core.apis.responses.response import OWN_ITEM, OWN_RESPONSE
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.transcript import REPLY_PREFIX

PREVIOUS = "previous_response_id"

_LONGEST_ID = 2000  # some gateways encode their routing in an id
_UNDER_WAY = ("queued", "in_progress")
_WITHOUT_ANSWER = ("failed", "cancelled")
_AFTER = "_after_"
_OWN_ITEM = f'"{OWN_ITEM}'.encode()
_MARKER_FIELDS = [name.encode() for name in MARKER_FIELDS]


class Label(NamedTuple):
    """What the archive's copy of an answer may have wrong of one item, since equal messages are stored once."""

    id: str
    is_reasoning: bool
    tokens: int  # of reasoning, by the provider's count


def is_id(value: object) -> bool:
    """Tells whether a value is an id that we can store."""
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_ID and value.isascii() and value.isprintable()


# Requests


def previous_id(body: Body) -> str | None:
    previous = body.value(PREVIOUS) if body.api.keeps_answers else None
    return previous if is_id(previous) else None


def id_in(reference: bytes) -> str | None:
    item_id = object_in(reference).get("id")
    return item_id if is_id(item_id) else None


def has_template(body: Body) -> bool:
    """Tells whether a request names a stored prompt, whose messages we never see."""
    return bool(body.value("prompt"))


# Responses


def is_stored(body: Body, reply: Json) -> bool:
    """Tells whether the provider keeps a response, with an answer or in the hope of one."""
    if not body.api.keeps_answers or not body.may_be_stored or reply.get("store") is False:
        return False
    return is_id(reply.get("id")) and reply.get("status") not in _WITHOUT_ANSWER


def is_under_way(reply: Json) -> bool:
    return reply.get("status") in _UNDER_WAY


def has_ended(reply: Json) -> bool:
    """Tells whether a response has all of its answer."""
    return reply.get("status") not in (*_UNDER_WAY, *_WITHOUT_ANSWER)


def with_tools_of(reply: Json, request: Json) -> Json:
    """Leaves a response only the functions that the client's request had, since it repeats ours too."""
    names = [tool.get("name") for tool in objects(request.get("tools"))]
    tools = objects(reply.get("tools"))
    kept = [tool for tool in tools if kind_of(tool) != "function" or tool.get("name") in names]
    return reply if kept == tools else reply | {"tools": kept}


def reasoning_tokens(reply: Json) -> int:
    """Returns the provider's count for each of a response's reasoning items."""
    tokens = number_at(object_at(reply, "usage").get("output_tokens_details"), "reasoning_tokens")
    count = sum(map(_is_reasoning, objects(reply.get("output"))))
    return tokens // max(1, count)


def labels(items: Items, tokens: int) -> list[Label]:
    """Labels one message of an answer, given `reasoning_tokens`. It gets none if any of its items has no id."""
    if not all(is_id(item.get("id")) for item in items):
        return []
    return [Label(item["id"], _is_reasoning(item), tokens if _is_reasoning(item) else 0) for item in items]


# Our own replies, whose ids the provider has never seen


def is_own(an_id: str) -> bool:
    return an_id.startswith((OWN_RESPONSE, OWN_ITEM))


def names_own_item(reference: bytes) -> bool:
    return _OWN_ITEM in reference


def going_on_from(own_reply: Json, previous: str) -> Json:
    """Writes the id before a reply of ours into its own, so that the chain can go on even if we keep nothing."""
    earlier = id_before(previous) or previous
    return own_reply | {"id": own_reply["id"] + _AFTER + earlier}


def id_before(response_id: str) -> str | None:
    """Returns the id that `going_on_from` has written into another."""
    if not is_own(response_id):
        return None
    return response_id.partition(_AFTER)[2] or None


def own_stand_in() -> bytes:
    """Returns an entry for a reply of ours that the archive no longer has."""
    return dumps({"role": "assistant", "content": f"{REPLY_PREFIX} This reply is no longer stored."})


# Messages from the archive


def relabelled(items: Items, true_labels: Sequence[Label]) -> Items:
    """Returns an answer with the ids that it was given. Reasoning that is not in this copy goes by its id alone."""
    reasoning = {item.get("id"): item for item in items if _is_reasoning(item)}
    others = (item for item in items if not _is_reasoning(item))
    mended = []
    for label in true_labels:
        if label.is_reasoning:
            mended.append(reasoning.get(label.id) or {"type": "reasoning", "id": label.id, "summary": []})
        else:
            mended.append(next(others) | {"id": label.id})
    return mended


def are_all(true_labels: Sequence[Label], items: Items) -> bool:
    """Tells whether labels cover a message. Some are lost if a server gives their ids out again."""
    return sum(not label.is_reasoning for label in true_labels) == sum(not _is_reasoning(item) for item in items)


def unlabelled(items: Items) -> Items:
    """Returns a message without the ids and the reasoning that may be those of an equal one.

    A call's id makes its message unique, and other kinds of items are not valid without theirs.
    """
    others = [item for item in items if not _is_reasoning(item)]
    if not others or any(kind_of(item) not in ("message", "") for item in others):
        return items
    return [without(item, "id") for item in others]


def may_need_mending(raw: bytes) -> bool:
    """Spares parsing a message that has neither an id nor a cache marker."""
    return b'"id"' in raw or any(name in raw for name in _MARKER_FIELDS)


def unseen_tokens(item: Json, label: Label) -> int:
    """Returns what an item is billed for beyond its bytes, which is all of its reasoning if it holds none."""
    return 0 if item.get("encrypted_content") or item.get("content") else label.tokens


def _is_reasoning(item: object) -> bool:
    return kind_of(item) == "reasoning"
