"""Turns the structs that we work with into the bytes that the archive stores, and back."""

import msgspec

from tierwise_core.conversation.view import Summary
from tierwise_core.steering.rounds import Rounds


def pack_rounds(rounds: Rounds) -> bytes:
    return msgspec.msgpack.encode(rounds)


def unpack_rounds(data: bytes) -> Rounds:
    return msgspec.msgpack.decode(data, type=Rounds)


def pack_summary(summary: Summary) -> bytes:
    return msgspec.msgpack.encode(summary)


def unpack_summary(data: bytes) -> Summary:
    return msgspec.msgpack.decode(data, type=Summary)
