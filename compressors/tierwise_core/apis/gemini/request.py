"""Requests of Gemini's API.

A client may echo a streamed answer as one content for each chunk. Such a run is one message to us, and its items
are a single content.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import groupby
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.fields import embedded
from tierwise_core.apis.gemini import pairing, results, signatures
from tierwise_core.apis.gemini.fields import GeminiFields
from tierwise_core.apis.gemini.parts import (
    CALL,
    RESULT,
    SIGNATURE,
    canonical_parts,
    found_in,
    is_media,
    is_said,
    one_answer,
    tidy_parts,
)
from tierwise_core.apis.gemini.spelling import camel, standard_base64
from tierwise_core.apis.messages import Items
from tierwise_core.apis.parts import SEALED_CHARS_PER_TOKEN, opaque
from tierwise_core.apis.replies import without
from tierwise_core.apis.requests import NO_TEXT, Edits, Outcomes, RequestFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.media import split_files
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Call, Media, Part, Path, Result, Role, Text, Thinking, value_at
from tierwise_core.common.unsaved import Unsaved

_PARTS = (0, "parts")  # where the parts of a message stand


class GeminiRequests(GeminiFields, RequestFormat):
    history_field = "contents"
    media_types = frozenset()  # a part has no type, and `block_parts` goes by its keys
    results_share_a_message = True
    pairs_by_name = True
    keeps_signatures = True
    bridges: ClassVar = {("assistant", "assistant"): ("user",)}

    def entries(self, history: Any) -> list[Bytes]:
        """One content may stand in place of the array, and an empty array may be left out."""
        if history is None:
            return []
        is_one = isinstance(history, dict | Raw) and dumps(history).startswith(b"{")
        return [dumps(history)] if is_one else super().entries(history)

    def split(self, entries: list[Bytes]) -> tuple[list[Bytes], list[Bytes]]:
        messages: list[Bytes] = []
        for are_models, run in groupby(entries, lambda entry: self.heading(entry)[1] == "model"):
            contents = list(run)
            messages += [b",".join(contents)] if are_models and len(contents) > 1 else contents
        return [], messages

    def why_unsaved(self, fields: Json) -> Unsaved | None:
        gets_one = self.gets_one_answer(lambda name: loads(dumps(fields.get(name))))
        return None if gets_one else "candidates"

    def items(self, raw: Bytes) -> Items:
        contents = super().items(raw)
        if all(content.get("role") == "model" for content in contents):
            return [one_answer([part for content in contents for part in tidy_parts(content)])]
        return [content | {"parts": tidy_parts(content)} for content in contents]

    # Reading a message

    def role(self, items: Items) -> Role:
        if items[0].get("role") == "model":
            return "assistant"
        return "tool" if found_in(tidy_parts(items[0]), RESULT) else "user"

    def content_field(self, item: Json) -> str:
        return "parts"

    def parts(self, items: Items) -> Iterator[Part]:
        parts = _parts_of(items)
        ids = pairing.ids_of(found_in(parts, CALL)) | pairing.ids_of(found_in(parts, RESULT))
        return self._read(items, ids)

    def parts_after(self, answer: Items, items: Items) -> Iterator[Part]:
        calls = found_in(_parts_of(answer), CALL)
        call_ids = pairing.ids_of(calls)
        answered = found_in(_parts_of(items), RESULT)
        ids = {index: call_ids[call] for index, call in pairing.paired(calls, answered).items()}
        return self._read(items, pairing.ids_of(answered) | ids)

    def _read(self, items: Items, ids: dict[int, str]) -> Iterator[Part]:
        """Yields a message's parts, given the id of each call and result by its index."""
        found: list[Part] = []
        seals = []
        for index, part in enumerate(_parts_of(items)):
            at = (*_PARTS, index)
            if index in ids and isinstance(part.get(CALL), dict):
                found.append(_call_part(part[CALL], (*at, CALL), ids[index]))
            elif index in ids:
                found.append(results.result_part(part[RESULT], (*at, RESULT), ids[index]))
                found += self.content_parts(part[RESULT].get("parts"), (*at, RESULT, "parts"))
            else:
                found += self.block_parts(part, at)
            if part.get(SIGNATURE):
                seals.append(Thinking(at, "", len(standard_base64(part[SIGNATURE])) // SEALED_CHARS_PER_TOKEN))
        if self.role(items) == "assistant":
            found = list(_with_whole_texts(found))
        yield from found
        yield from seals

    def content_parts(self, content: Any, at: Path) -> Iterator[Part]:
        """A system instruction is a whole content."""
        if isinstance(content, dict) and isinstance(content.get("parts"), list):
            return super().content_parts(content["parts"], (*at, "parts"))
        return super().content_parts(content, at)

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        part = without(camel(block), SIGNATURE)
        if is_said(part):
            if part["text"]:
                yield Text((*at, "text"), part["text"])
        elif part.get("thought"):
            yield Thinking(at, str(part.get("text", "")))
        elif is_media(part):
            yield _media_part(part, at)
        elif part:
            yield opaque(part, at, kind=next(iter(part)))

    def canonical_form(self, items: Items) -> Any:
        return [self.role(items), list(canonical_parts(_parts_of(items)))]

    # Editing a message

    def edit(self, items: Items, edits: Edits) -> None:
        """Media inside a result are replaced last, since that changes its response too."""
        nested: dict[Path, dict[int, str]] = defaultdict(dict)
        for part, text in edits:
            if isinstance(part, Media) and RESULT in part.at:
                nested[part.at[:-2]][int(part.at[-1])] = text
            elif isinstance(part, Result) and part.at[-2] == RESULT:
                value_at(items, part.at[:-1])["response"] = results.as_response(text, part.failed)
            else:
                super().edit(items, [(part, text)])
        for at, marks in nested.items():
            results.replace_media(value_at(items, at), marks)

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        parts = signatures.without_thoughts(_parts_of(items)) or [self.text_block(NO_TEXT)]
        if profile.bound_thinking:
            signatures.use_placeholders(parts)
        return [one_answer(parts)]

    def plainest(self, items: Items, our_calls: Set[str]) -> Items:
        signatures.sign_first_call(_parts_of(items))
        return items

    def take_ids(self, answer: Items, echo: Items) -> bool:
        calls = found_in(_parts_of(answer), CALL)
        made_up = pairing.made_up_ids(calls, found_in(_parts_of(echo), CALL))
        for index, call_id in made_up.items():
            calls[index]["id"] = call_id
        return bool(made_up)

    def marker_field(self, of_model: MarkerField | None, client_marks: bool) -> MarkerField | None:
        """This API has no place for markers, even where a gateway serves another vendor's model through it."""
        return None

    def unmark(self, value: Any) -> list[str]:
        return []

    # Writing messages and requests of our own

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        return [{"role": "model" if role == "assistant" else "user", "parts": [self.text_block(text)]}]

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def arguments(self, text: str) -> Any:
        return loads(text)

    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        parts: list[Json] = [{CALL: {"name": name, "args": arguments}}]
        signatures.sign_first_call(parts)
        return [one_answer(parts)]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        """Results may pair by order, so an empty part keeps the place of each that `join_results` is to add."""
        calls = found_in(_parts_of(answer), CALL)
        waiting = list(reversed(outcomes))
        parts = []
        for index, call_id in pairing.ids_of(calls).items():
            is_ours = waiting and waiting[-1][0] == call_id
            parts.append(results.our_result(calls[index], waiting.pop()[1]) if is_ours else {})
        media = [without(part, SIGNATURE) for _, outcome in outcomes for part in outcome.media]
        return [{"role": "user", "parts": parts + media}]

    def join_results(self, answer: Items, ours: Items, apps: Items) -> None:
        """The results stand in the order of their calls, and all else after them."""
        joined = _parts_of(ours)
        theirs = _parts_of(apps)
        calls = found_in(_parts_of(answer), CALL).values()
        apps_calls = {place: call for place, call in enumerate(calls) if not joined[place]}
        places = pairing.paired(apps_calls, found_in(theirs, RESULT))
        for index, part in enumerate(theirs):
            if index in places:
                joined[places[index]] = part
            else:
                joined.append(part)
        apps[0]["parts"] = [part for part in joined if part]

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        instruction = {"systemInstruction": {"parts": [self.text_block(system)]}} if system else {}
        return instruction | {"contents": embedded(messages), "generationConfig": {"maxOutputTokens": max_output}}


def _parts_of(items: Items) -> list[Json]:
    parts: list[Json] = items[0]["parts"]
    return parts


def _call_part(call: Json, at: Path, call_id: str) -> Call:
    text = dumps(call.get("args", {})).decode()
    return Call((*at, "args"), text, call_id, str(call.get("name")), by_place=not call.get("id"))


def _media_part(part: Json, at: Path) -> Media:
    source = camel(part.get("inlineData") or part.get("fileData"))
    media_type = str(source.get("mimeType"))
    family = media_type.partition("/")[0]
    kind = family if family in ("image", "audio", "video") else "document"
    if "data" not in source:
        return Media(at, kind)
    _, files = split_files({"type": "base64", "mimeType": media_type, "data": standard_base64(source["data"])})
    return Media(at, kind, files=files)


def _with_whole_texts(parts: list[Part]) -> Iterator[Part]:
    """A signed chunk stays a part of its own, though it may begin in mid-word. An answer's text is never edited."""
    for is_text, run in groupby(parts, lambda part: isinstance(part, Text)):
        if is_text:
            pieces = list(run)
            yield Text(pieces[0].at, "".join(piece.text for piece in pieces))
        else:
            yield from run
