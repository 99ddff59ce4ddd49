"""What a case is: some turns to load, a question to ask after them, and the phrases that a right answer has."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_LETTER_OR_DIGIT = re.compile(r"[a-z0-9]")
_STARTS_A_WORD = r"(?<![a-z0-9])(?<!\d[.,](?=\d))"
_ENDS_A_WORD = r"(?![a-z0-9])(?!(?<=\d)[.,]0*[1-9]|(?<=\d),000)"


def mentions(text: str, phrase: str) -> bool:
    """Tells whether a text has a phrase, in any case and spacing.

    The phrase may not be part of a longer word or number: 45 is in neither 450 nor 45.5.
    """
    phrase = _normalised(phrase)
    pattern = re.escape(phrase)
    if _LETTER_OR_DIGIT.match(phrase[:1]):
        pattern = _STARTS_A_WORD + pattern
    if _LETTER_OR_DIGIT.match(phrase[-1:]):
        pattern += _ENDS_A_WORD
    return re.search(pattern, _normalised(text)) is not None


def mentions_all(text: str, phrases: Iterable[str]) -> bool:
    return all(mentions(text, phrase) for phrase in phrases)


def mentions_any(text: str, phrases: Iterable[str]) -> bool:
    return any(mentions(text, phrase) for phrase in phrases)


def _normalised(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.split())


def _listed(value: object) -> object:
    """Lets one phrase stand for a list of one."""
    if isinstance(value, list):
        return value
    return [value]


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


Words = Annotated[str, AfterValidator(_filled)]
Phrases = Annotated[list[Words], BeforeValidator(_listed)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Turn(_Table):
    """A user's message and the assistant's answer, perhaps with one call of a tool between them."""

    user: Words
    tool: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    arguments: dict[str, str] = {}
    result: Words | None = None
    assistant: Words

    @property
    def text(self) -> str:
        """All that is said in this turn."""
        texts = self.user, *self.arguments.values(), self.result or "", self.assistant
        return "\n".join(texts)

    @model_validator(mode="after")
    def _has_a_whole_call_or_none(self) -> Self:
        is_call = self.tool or self.arguments or self.result
        if is_call and not (self.tool and self.result):
            raise ValueError("a call needs both tool and result")
        return self


class Case(_Table):
    name: Words
    system: Words = "You are a helpful assistant."
    turn: list[Turn] = Field(min_length=1)
    probe: Words
    expect: Phrases = Field(min_length=1)
    reject: Phrases = []
    evidence: Phrases = []

    @property
    def needed(self) -> list[str]:
        """The phrases that a model must see in order to answer."""
        return self.evidence or self.expect

    @property
    def tools(self) -> dict[str, list[str]]:
        """The tools that the turns call, each with the names of its arguments."""
        tools: dict[str, list[str]] = {}
        for turn in self.turn:
            if turn.tool:
                known = tools.get(turn.tool, [])
                tools[turn.tool] = sorted({*known, *turn.arguments})
        return tools

    def accepts(self, answer: str) -> bool:
        return mentions_all(answer, self.expect) and not mentions_any(answer, self.reject)

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        told = "\n".join(turn.text for turn in self.turn)
        for phrase in self.needed:
            if not mentions(told, phrase):
                raise ValueError(f"{phrase!r} is in none of the turns; set evidence to words that the answer rests on")
        if mentions_all(self.probe, self.needed):
            raise ValueError("the probe itself holds all the evidence; set evidence to words that only the turns have")
        return self


class CaseFile(_Table):
    case: list[Case] = Field(min_length=1)
