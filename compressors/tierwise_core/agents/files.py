"""The files in play: for each, its newest real copy and the model's own edits since."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise_core.agents import claims
from tierwise_core.agents.actions import Action
from tierwise_core.agents.claims import Claim
from tierwise_core.agents.timeline import Dated

# Lifetimes, in the model's answers.
READ_LIFE = 10  # of any read
EDITED_LIFE = 3  # of a file that is being edited, since it was last touched
COPY_LIFE = 20  # of such a file's copy from an earlier task
NAMED_LIFE = 30  # of a file that the task names, and that has not been edited yet
READ_AGAIN_LIFE = 64
WRITTEN_LIFE = 100  # of the text that the model put in a file, since the file was last touched

_LONGEST_WRITTEN = 2000  # tokens
_POINTER_TOKENS = 50  # a shorter result of a second read only points back to the first


class Touch(NamedTuple):
    dated: Dated
    action: Action


@dataclass
class File:
    path: str
    touches: list[Touch] = field(default_factory=list)  # the newest first

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def idle(self) -> int:
        return self.touches[0].dated.age

    @property
    def is_changed(self) -> bool:
        return any(touch.action.changes_files for touch in self.touches)


def files_of(timeline: Sequence[Dated]) -> list[File]:
    """Groups the reads and the edits that worked by file, and lists the most recently touched first."""
    by_name: dict[str, list[File]] = {}
    files = []
    for dated in timeline:
        for action in reversed(dated.record.actions):
            for path in () if action.ending.failed else action.paths:
                namesakes = by_name.setdefault(path.rpartition("/")[2], [])
                file = next((file for file in namesakes if _is_same_file(file.path, path)), None)
                if file is None:
                    file = File(path)
                    namesakes.append(file)
                    files.append(file)
                file.touches.append(Touch(dated, action))
    return files


def just_read(file: File) -> list[Claim]:
    """Claims what the model has read of a file in its last few answers, and the edits since."""
    touches = list(_current(file))
    reads = [touch for touch in touches if touch.action.role == "read"]
    fresh = [read for read in reads if _last_pointed_at(file, read) <= READ_LIFE]
    if not fresh:
        return []
    oldest = fresh[-1].dated.age
    return _up_to_oldest_read([touch for touch in touches if touch.dated.age <= oldest])


def being_edited(file: File) -> list[Claim]:
    """Claims all that shows a file as it is now, the newest first, if the model has lately been editing it."""
    if not file.is_changed or file.idle > EDITED_LIFE:
        return []
    return _up_to_oldest_read([touch for touch in _current(file) if touch.dated.is_live(COPY_LIFE)])


def yet_to_edit(timeline: Sequence[Dated], files: Sequence[File]) -> list[list[Claim]]:
    """Claims each file that the task or its plan names, and that the model has read for it."""
    named: set[str] = set()
    for dated in timeline:
        if dated.is_live(NAMED_LIFE):
            named |= dated.record.file_names
    found = []
    for file in files:
        newest = file.touches[0].dated
        if file.name in named and not file.is_changed and newest.is_in_task and newest.age <= NAMED_LIFE:
            found.append(_up_to_oldest_read(list(_current(file))))
    return found


def lately_written(files: Sequence[File]) -> list[Claim]:
    """Claims the text of the model's own edits, the newest first, since it often comes back to change them."""
    found = []
    for file in files:
        for dated, action in _current(file) if file.idle <= WRITTEN_LIFE else ():
            if action.role == "read":
                continue
            if not 0 < action.written_tokens <= _LONGEST_WRITTEN:
                break  # older text may have been replaced by this, which we don't show
            found.append(claims.on_written(dated, action))
    return sorted(found, key=lambda claim: -claim.start)


def read_again(file: File) -> list[Claim]:
    """Claims what the model has had to fetch twice for this task, and the edits since."""
    times = Counter(action.output_hash for _, action in file.touches if action.role == "read")
    current = []
    for touch in _current(file):
        if not touch.dated.is_in_task or touch.dated.age > READ_AGAIN_LIFE:
            break
        if touch.action.role != "read" or times[touch.action.output_hash] > 1:
            current.append(touch)
    return _up_to_oldest_read(current)


def _up_to_oldest_read(touches: list[Touch]) -> list[Claim]:
    """An edit before the oldest copy adds nothing to it."""
    while touches and touches[-1].action.role == "edit":
        touches.pop()
    return [_claim(touch) for touch in touches]


def _current(file: File) -> Iterator[Touch]:
    """Yields the touches, newest first, that no later one has made needless."""
    ranges = set()
    for touch in file.touches:
        action = touch.action
        if action.role == "read" and (_is_pointer(file, touch) or action.call_hash in ranges):
            continue
        yield touch
        if action.role == "read":
            ranges.add(action.call_hash)
        if action.is_whole_file:
            return


def _is_pointer(file: File, touch: Touch) -> bool:
    return touch.action.result_tokens < _POINTER_TOKENS and touch is not file.touches[-1]


def _last_pointed_at(file: File, read: Touch) -> int:
    """The age of a read, or of the newest later read that only points back to it."""
    for touch in file.touches:
        if touch.action.role == "read" and (touch is read or _is_pointer(file, touch)):
            return touch.dated.age
    return read.dated.age


def _claim(touch: Touch) -> Claim:
    part: claims.What = "result" if touch.action.role == "read" else "call"
    return claims.on_action(touch.dated, touch.action, part)._replace(is_passing=True)


def _is_same_file(one: str, other: str) -> bool:
    """Agents name a file now by its whole path, and now from their working folder."""
    shorter, longer = sorted([one.removeprefix("./"), other.removeprefix("./")], key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")
