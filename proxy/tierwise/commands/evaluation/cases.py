"""What a case is, and how a file of them is read."""

import json
import re
import tomllib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tierwise.common.text_files import decoded


class CaseError(Exception):
    """A file of cases can't be used; the message names the place."""


def mentions(text: str, phrase: str) -> bool:
    """Whatever the case and spacing, but not inside a longer word or number: 45 is in neither 450 nor 45.5."""
    text, phrase = (" ".join(unicodedata.normalize("NFKC", each).casefold().split()) for each in (text, phrase))
    before = r"(?<![a-z0-9])(?<!\d[.,](?=\d))" if re.match(r"[a-z0-9]", phrase) else ""
    after = r"(?![a-z0-9])(?!(?<=\d)[.,]0*[1-9]|(?<=\d),000)" if re.search(r"[a-z0-9]$", phrase) else ""
    return re.search(before + re.escape(phrase) + after, text) is not None


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


Words = Annotated[str, AfterValidator(_filled)]
Phrases = Annotated[list[Words], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Turn(_Table):
    user: Words
    tool: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    arguments: dict[str, str] = {}
    result: Words | None = None
    assistant: Words

    @model_validator(mode="after")
    def _calls_or_not(self) -> Self:
        if (self.tool is None) != (self.result is None) or (self.arguments and not self.tool):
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
        return self.evidence or self.expect

    @property
    def tools(self) -> dict[str, list[str]]:
        """Each with the names of its arguments."""
        return {
            name: sorted({argument for turn in self.turn if turn.tool == name for argument in turn.arguments})
            for name in (turn.tool for turn in self.turn)
            if name
        }

    def accepts(self, answer: str) -> bool:
        return all(mentions(answer, p) for p in self.expect) and not any(mentions(answer, p) for p in self.reject)

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        told = "\n".join(
            text for t in self.turn for text in (t.user, *t.arguments.values(), t.result or "", t.assistant)
        )
        for phrase in self.needed:
            if not mentions(told, phrase):
                raise ValueError(f"{phrase!r} is in none of the turns; set evidence to words that the answer rests on")
        if all(mentions(self.probe, phrase) for phrase in self.needed):
            raise ValueError("the probe itself holds all the evidence; set evidence to words that only the turns have")
        return self


class _File(_Table):
    case: list[Case] = Field(min_length=1)


def read(path: Path) -> list[Case]:
    """TOML, or the same structure in a .json file."""
    kind = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        text = decoded(path.read_bytes())
        data = json.loads(text, object_pairs_hook=_without_repeats) if kind == "JSON" else tomllib.loads(text)
    except OSError as error:
        raise CaseError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CaseError(f"{path}: not valid {kind}: {error}") from None
    try:
        return _File.model_validate(data).case
    except ValidationError as error:
        raise CaseError("\n".join(f"{path}: {_explained(each, data)}" for each in error.errors()[:10])) from None


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"one object has {repeated!r} twice")
    return dict(pairs)


_PLAINLY = {
    "missing": "is missing",
    "too_short": "should not be empty",
    "string_type": "should be text in quotes",
    "list_type": "should be a list; in TOML, write [[case]] and [[case.turn]] with double brackets",
    "model_type": "should be a table of named fields",
    "string_pattern_mismatch": "should be up to 64 letters, digits, _ or -",
}


def _explained(error: Any, data: Any) -> str:
    places: list[str] = []
    for depth, key in enumerate(error["loc"]):
        if isinstance(key, str):
            places.append(key if key.isidentifier() else repr(key))
        else:
            case = data["case"][key] if depth == 1 else None
            places[-1] += f" {key + 1}" + (f" ({case['name']!r})" if isinstance(case, dict) and "name" in case else "")
    if error["type"] == "extra_forbidden":
        fields = (_File, Case, Turn)[len(places) - 1].model_fields
        message = f"no such field; there are {', '.join(fields)}"
    else:
        message = _PLAINLY.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{', '.join(places) or 'the file'}: {message}"
