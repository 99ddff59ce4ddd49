"""Recorded conversations. A trace is a JSON file, gzipped or not, with these fields:

dialect  chat, anthropic or responses
body     the conversation's last request, in that API's format
times    optional: Unix seconds for each entry of its history
kind     optional: a label, such as coding or chat
qa       optional: questions, each with the indexes of its `evidence` entries
"""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tierwise_core.body import Body
from tierwise_core.dialects import DIALECTS
from tierwise_core.dialects.base import Dialect


@dataclass(frozen=True)
class Trace:
    name: str
    kind: str
    dialect: Dialect
    body: dict
    times: list[float] | None
    qa: list[dict]

    @property
    def entries(self) -> list[dict]:
        return self.body[self.dialect.history_field]

    def request(self, entries: list[dict]) -> Body:
        return Body(self.dialect, json.dumps(self.body | {self.dialect.history_field: entries}).encode())

    def ends(self) -> Iterator[int]:
        """How many entries each request had: all before an answer, and at last all there are."""
        answers = [self.dialect.role([entry]) == "assistant" for entry in self.entries]
        yield from (index for index in range(1, len(answers)) if answers[index] and not answers[index - 1])
        if not answers[-1]:
            yield len(answers)


def load(path: Path) -> Trace:
    raw = path.read_bytes()
    try:
        fields = json.loads(gzip.decompress(raw) if path.suffix == ".gz" else raw)
        name, dialect = path.name.removesuffix(".gz").removesuffix(".json"), DIALECTS[fields["dialect"]]
        return Trace(name, fields.get("kind", ""), dialect, fields["body"], fields.get("times"), fields.get("qa") or [])
    except (ValueError, KeyError, TypeError, EOFError, gzip.BadGzipFile) as error:
        raise SystemExit(f"{path} is not a trace: {type(error).__name__}: {error}") from None
