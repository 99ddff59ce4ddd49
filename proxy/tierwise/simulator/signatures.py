"""The opaque values that providers attach to answers. They are derived, so checking them needs no state."""

import base64
import json
from dataclasses import dataclass

from tierwise.simulator.prompt import Json, canonical, fingerprint, parts_of, unmarked

THINKING_TYPES = ("thinking", "redacted_thinking")
_NO_THINKING = "none"
_GEMINI_START = b"\xfb\xff\xfe"  # the two alphabets of base64 spell this differently
_GEMINI_PLACEHOLDER = "skip_thought_signature_validator"


def thought_signature(call_id: str) -> str:
    return fingerprint("thought", call_id)


def gemini_signature(number: int, place: int) -> str:
    """Signs the answer that stands at a place among a history's turns."""
    signed = f"{place}.{number}"
    return base64.b64encode(_GEMINI_START + f"{signed}.{fingerprint(signed)[:8]}".encode()).decode()


def signed_place(signature: str) -> int | None:
    """Returns the place that one of Gemini's signatures was made for, or None if it has been altered."""
    signed, _, check = decoded(signature).removeprefix(_GEMINI_START).decode(errors="replace").rpartition(".")
    return int(signed.partition(".")[0]) if fingerprint(signed)[:8] == check else None


def is_placeholder(signature: str) -> bool:
    return _GEMINI_PLACEHOLDER in (signature, decoded(signature).decode(errors="replace"))


def decoded(signature: str) -> bytes:
    """Reads base64 in either alphabet, with or without its padding."""
    return base64.urlsafe_b64decode(signature + "==")


def encrypted_reasoning(item_id: str) -> str:
    return fingerprint("reasoning", item_id)


@dataclass
class Binding:
    """Walks an Anthropic history, and knows the signature that a thinking block would get at each point.

    A signature has three fields: the block's own text, everything before it but thinking, and the thinking before it.
    """

    prefix: str
    previous: str = _NO_THINKING

    @classmethod
    def at_start(cls, body: Json) -> "Binding":
        """Returns the binding after the tools and the system text. Deferred tools are no part of it."""
        head = []
        for tool in body.get("tools") or []:
            if not tool.get("defer_loading"):
                head.append(unmarked(tool))
        for part in parts_of(body.get("system")):
            head.append(unmarked(part))
        return cls(fingerprint(json.dumps(head, sort_keys=True)))

    @classmethod
    def at_end(cls, body: Json) -> "Binding":
        """Returns the binding after the last message, where an answer begins."""
        binding = cls.at_start(body)
        for message in body["messages"]:
            for block in parts_of(message["content"]):
                binding.advance(message["role"], block)
        return binding

    def advance(self, role: str, block: Json) -> None:
        if block["type"] in THINKING_TYPES:
            signature = block.get("signature") or block.get("data", "")
            self.previous = fingerprint(signature)
        else:
            self.prefix = fingerprint(self.prefix, role, canonical(block))

    def sign(self, thinking: str) -> str:
        return f"{fingerprint(thinking)}.{self.prefix}.{self.previous}"

    def holds(self, signature: str) -> bool:
        """Tells whether a thinking block with this signature may stand here."""
        _, _, rest = signature.partition(".")
        prefix, _, previous = rest.partition(".")
        if prefix != self.prefix:
            return False
        # The oldest blocks may be left out, so the first one sent can have had any predecessor.
        return self.previous in (_NO_THINKING, previous)


def signs_text(signature: str, thinking: str) -> bool:
    return signature.startswith(fingerprint(thinking) + ".")
