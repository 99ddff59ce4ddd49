"""The opaque values that providers attach to answers. They are derived, so checking them needs no state."""

import json
from dataclasses import dataclass

from tierwise.simulator.prompt import Json, fingerprint, parts_of, unmarked

THINKING_TYPES = ("thinking", "redacted_thinking")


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
    previous: str = "none"

    @classmethod
    def at_start(cls, body: Json) -> "Binding":
        tools = [tool for tool in body.get("tools") or [] if not tool.get("defer_loading")]
        head = [unmarked(part) for part in tools + parts_of(body.get("system"))]
        return cls(fingerprint(json.dumps(head, sort_keys=True)))

    @classmethod
    def at_end(cls, body: Json) -> "Binding":
        binding = cls.at_start(body)
        for message in body["messages"]:
            for block in parts_of(message["content"]):
                binding.advance(message["role"], block)
        return binding

    def advance(self, role: str, block: Json) -> None:
        if block["type"] in THINKING_TYPES:
            self.previous = fingerprint(block.get("signature") or block.get("data", ""))
        else:
            self.prefix = fingerprint(self.prefix, role, json.dumps(unmarked(block), sort_keys=True))

    def sign(self, thinking: str) -> str:
        return f"{fingerprint(thinking)}.{self.prefix}.{self.previous}"

    def holds(self, signature: str) -> bool:
        _, _, rest = signature.partition(".")
        prefix, _, previous = rest.partition(".")
        # The oldest blocks may be left out, so the first one sent can have had any predecessor.
        return prefix == self.prefix and self.previous in ("none", previous)


def signs_text(signature: str, thinking: str) -> bool:
    return signature.startswith(fingerprint(thinking) + ".")
