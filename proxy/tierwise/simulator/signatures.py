"""The opaque values that providers attach to answers. They are derived, so checking them needs no state."""

import json
from dataclasses import dataclass

from tierwise.simulator.prompt import Json, canonical, fingerprint, parts_of, unmarked

THINKING_TYPES = ("thinking", "redacted_thinking")
_NO_THINKING = "none"


def thought_signature(call_id: str) -> str:
    return fingerprint("thought", call_id)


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
