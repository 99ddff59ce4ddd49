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
_POINTER_TOKENS = 50  # a shorter result of a second read may only point back to the first


class Touch(NamedTuple):
    dated: Dated
    action: Action

    @property
    def is_read(self) -> bool:
        return self.action.role == "read"


@dataclass
class File:
    path: str
    touches: list[Touch] = field(default_factory=list)  # the newest first

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def newest(self) -> Dated:
        return self.touches[0].dated

    @property
    def idle(self) -> int:
        return self.newest.age

    @property
    def is_changed(self) -> bool:
        return any(touch.action.changes_files for touch in self.touches)


def files_of(timeline: Sequence[Dated]) -> list[File]:
    """Groups the reads and the edits that worked by file, and lists the most recently touched first."""
    index = _Index()
    for dated in timeline:
        for action in reversed(dated.record.actions):
            if action.ending.failed and not action.may_have_written:
                continue
            for path in action.paths:
                file = index.file_at(path)
                file.touches.append(Touch(dated, action))
    return index.files


class _Index:
    """Finds files by path. Agents name a file now by its whole path, and now from their working folder."""

    def __init__(self) -> None:
        self.files: list[File] = []
        self._by_path: dict[str, File] = {}
        self._by_ending: dict[str, File] = {}

    def file_at(self, path: str) -> File:
        path = path.removeprefix("./")
        if path in self._by_ending:
            return self._by_ending[path]
        endings = _endings_of(path)
        for ending in endings:
            if ending in self._by_path:
                return self._by_path[ending]

        file = File(path)
        self.files.append(file)
        self._by_path[path] = file
        for ending in endings:
            self._by_ending.setdefault(ending, file)
        return file


def _endings_of(path: str) -> list[str]:
    """Lists a path as it reads from each folder on its way, the longest first."""
    endings = [path]
    while "/" in path:
        path = path.partition("/")[2]
        endings.append(path)
    return endings


def just_read(file: File) -> list[Claim]:
    """Claims what the model has read of a file in its last few answers, and the edits since."""
    touches = list(_current(file))
    oldest = -1
    is_pointed_at = False
    for touch in touches:
        if not touch.is_read:
            continue
        is_fresh = touch.dated.age <= READ_LIFE
        if is_fresh or is_pointed_at:
            oldest = touch.dated.age
        if is_fresh and _may_be_pointer(file, touch):
            is_pointed_at = True
    since = [touch for touch in touches if touch.dated.age <= oldest]
    return _up_to_oldest_read(since)


def being_edited(file: File) -> list[Claim]:
    """Claims all that shows a file as it is now, the newest first, if the model has lately been editing it."""
    if not file.is_changed or file.idle > EDITED_LIFE:
        return []
    live = [touch for touch in _current(file) if touch.dated.is_live(COPY_LIFE)]
    return _up_to_oldest_read(live)


def in_hand(files: Sequence[File]) -> list[Claim]:
    """Claims the one file that the model is editing now. It may be larger than the room for the others."""
    for file in files:
        if file.is_changed and file.touches[0].dated.is_in_task:
            return being_edited(file)
    return []


def yet_to_edit(timeline: Sequence[Dated], files: Sequence[File]) -> list[list[Claim]]:
    """Claims each file that the task or its plan names, and that the model has read for it."""
    named: set[str] = set()
    for dated in timeline:
        if dated.is_live(NAMED_LIFE):
            named |= dated.record.file_names
    found = []
    for file in files:
        is_recent = file.newest.is_in_task and file.idle <= NAMED_LIFE
        if is_recent and file.name in named and not file.is_changed:
            touches = list(_current(file))
            found.append(_up_to_oldest_read(touches))
    return found


def lately_written(files: Sequence[File]) -> list[Claim]:
    """Claims the text of the model's own edits, the newest first, since it often comes back to change them."""
    found: list[Claim] = []
    for file in files:
        if file.idle <= WRITTEN_LIFE:
            found += _written_in(file)
    return sorted(found, key=lambda claim: -claim.start)


def _written_in(file: File) -> Iterator[Claim]:
    for dated, action in _current(file):
        if action.role == "read":
            continue
        if not 0 < action.written_tokens <= _LONGEST_WRITTEN:
            return  # older text may have been replaced by this, which we don't show
        yield claims.on_written(dated, action)


def read_again(file: File) -> list[Claim]:
    """Claims what the model has had to fetch twice for this task, and the edits since."""
    times = Counter(touch.action.output_hash for touch in file.touches if touch.is_read)
    if max(times.values(), default=0) < 2:
        return []
    current = []
    for touch in _current(file):
        if not touch.dated.is_in_task or touch.dated.age > READ_AGAIN_LIFE:
            break
        is_repeat = times[touch.action.output_hash] > 1
        if not touch.is_read or is_repeat:
            current.append(touch)
    return _up_to_oldest_read(current)


def _up_to_oldest_read(touches: list[Touch]) -> list[Claim]:
    """Claims touches that are listed newest first, but for edits before the oldest copy, which add nothing to it."""
    while touches and touches[-1].action.role == "edit":
        touches.pop()
    return [_claim(touch) for touch in touches]


def _current(file: File) -> Iterator[Touch]:
    """Yields the touches, newest first, that no later one has made needless."""
    ranges = set()
    short_ranges = set()
    for touch in file.touches:
        action = touch.action
        if not touch.is_read:
            yield touch
        elif action.call_hash in ranges:
            continue
        elif _may_be_pointer(file, touch):  # or it is all that the file now holds, so both must stay
            if action.call_hash not in short_ranges:
                yield touch
            short_ranges.add(action.call_hash)
            continue
        else:
            yield touch
            ranges.add(action.call_hash)
        if action.is_whole_file:
            return


def _may_be_pointer(file: File, touch: Touch) -> bool:
    is_first = touch is file.touches[-1]
    return touch.action.result_tokens < _POINTER_TOKENS and not is_first


def _claim(touch: Touch) -> Claim:
    part: claims.What = "result" if touch.is_read else "call"
    claim = claims.on_action(touch.dated, touch.action, part)
    return claim._replace(is_passing=True)
