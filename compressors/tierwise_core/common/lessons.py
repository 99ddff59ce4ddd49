"""What a provider's refusals have taught us."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

# What is changed after a refusal. The names stand in headers, metrics and the archive, so they must not change.
Remedy = Literal[
    "overflow",  # a smaller view
    "bytes",  # without old media
    "pictures",  # without old pictures
    "thinking",  # without thinking
    "reasoning",  # with the thinking of every call
    "rounds",  # hidden rounds in their plainest form
    "again",  # the same body, to tell a passing fault from a refusal
    "markers",  # without our cache markers
    "tools",  # without our tools
    "usage_option",  # without asking a stream for its usage
    "original",  # the client's bytes
]


class Lesson(NamedTuple):
    remedy: Remedy
    limit: int | None = None  # the tokens, bytes or pictures that the provider takes


@dataclass(frozen=True)
class Lessons:
    """The remedies that a provider is known to need, so that a request has them from the start."""

    known: tuple[Lesson, ...] = ()

    def __contains__(self, remedy: Remedy) -> bool:
        return any(lesson.remedy == remedy for lesson in self.known)

    def limit(self, remedy: Remedy) -> int | None:
        return dict(self.known).get(remedy)

    def adding(self, lesson: Lesson) -> "Lessons":
        others = [each for each in self.known if each.remedy != lesson.remedy]
        return replace(self, known=(*others, lesson))


NO_LESSONS = Lessons()
