"""Thought signatures. A call that is kept keeps its own, and of parallel calls only the first has one."""

from tierwise_core.apis.gemini.parts import CALL, SIGNATURE, found_in, is_media, is_said
from tierwise_core.apis.replies import Screen, without
from tierwise_core.common.exact_json import Json, dumps

# Google takes this for any signature, and warns that the model then does worse. So it goes out only after a refusal.
_PLACEHOLDER = "skip_thought_signature_validator"


def without_thoughts(parts: list[Json]) -> list[Json]:
    """Drops the summaries of thinking, and the signatures of text, which only models that draw insist on."""
    kept = [part for part in parts if not part.get("thought")]
    if not any(map(is_media, kept)):
        kept = [without(part, SIGNATURE) if is_said(part) or part.keys() == {SIGNATURE} else part for part in kept]
    return [part for part in kept if part and part != {"text": ""}]


def use_placeholders(parts: list[Json]) -> None:
    """Replaces every signature, in place."""
    for part in parts:
        if SIGNATURE in part:
            part[SIGNATURE] = _PLACEHOLDER
    sign_first_call(parts)


def sign_first_call(parts: list[Json]) -> None:
    first = next(iter(found_in(parts, CALL)), None)
    if first is not None:
        parts[first].setdefault(SIGNATURE, _PLACEHOLDER)


class Sieve:
    """Takes the hidden calls out of one answer.

    If such a call has the signature, the next call that the client sees gets it. The client's own history then
    stays valid, for the day that it goes out without the answer that we have stored.
    """

    def __init__(self, screen: Screen | None) -> None:
        self._screen = screen
        self._spare: Json = {}

    def shown(self, part: Json, whole: Json) -> Json | None:
        """Returns a part as the client sees it, if it does. `whole` is the part that this one is a piece of."""
        call = whole.get(CALL)
        if self._screen is None or not isinstance(call, dict):
            return part
        if self._screen.hides(str(call.get("name")), dumps(call.get("args", {})).decode()):
            if part.get(SIGNATURE):
                self._spare = {SIGNATURE: part[SIGNATURE]}
            return None
        spare = self._spare
        self._spare = {}
        return spare | part
