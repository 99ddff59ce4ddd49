"""Makes one Chat message of those of several rounds."""

from collections.abc import Sequence
from typing import Any

from tierwise_core.apis.replies import number_at, object_at, objects
from tierwise_core.common.exact_json import Json

TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal")
PARAGRAPH = "\n\n"  # between the texts of two rounds

_OF_ITS_ROUND = ("tool_calls", "reasoning_details", "thinking_blocks")  # signatures hold only beside their own calls


def messages_of(rounds: Sequence[Json]) -> list[Json]:
    """Returns the message of each choice of some responses."""
    messages = []
    for reply in rounds:
        messages += [object_at(choice, "message") for choice in objects(reply.get("choices"))]
    return messages


def joined(messages: Sequence[Json]) -> Json:
    """Returns the last message with the texts of all, and with all that they list, such as pictures."""
    lists: dict[str, list[Any]] = {}
    for number, message in enumerate(messages):
        for name, value in with_moved_annotations(message, messages[:number]).items():
            if value and isinstance(value, list) and name not in _OF_ITS_ROUND:
                lists.setdefault(name, []).extend(value)
    result = messages[-1] | lists
    for field in TEXT_FIELDS:
        values = [message[field] for message in messages if message.get(field)]
        if values:
            result[field] = _joined_text(values)
    return result


def with_moved_annotations(message: Json, earlier: Sequence[Json]) -> Json:
    """Returns a message or a delta whose annotations point into its text as that stands after the earlier texts."""
    if not message.get("annotations"):
        return message
    texts = [each.get("content") for each in earlier]
    offset = sum(len(text + PARAGRAPH) for text in texts if text and isinstance(text, str))
    if not offset:
        return message
    moved = []
    for annotation in objects(message["annotations"]):
        citation = object_at(annotation, "url_citation")
        if number_at(citation, "end_index"):
            span = {name: number_at(citation, name) + offset for name in ("start_index", "end_index")}
            annotation = annotation | {"url_citation": citation | span}
        moved.append(annotation)
    return message | {"annotations": moved}


def as_blocks(content: Any) -> list[Any]:
    """Returns content as a list. Mistral gives its thinking as blocks, and the text after it as a string."""
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _joined_text(values: list[Any]) -> str | list[Any]:
    if all(isinstance(value, str) for value in values):
        return PARAGRAPH.join(values)
    return [block for value in values for block in as_blocks(value)]
