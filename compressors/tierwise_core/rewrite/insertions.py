"""What a rewrite adds that stands for no message of the client's: the glossary and the Important Log."""

from tierwise_core.conversation.view import Bucket, View
from tierwise_core.recall.passages import readable_text
from tierwise_core.rewrite.grading import Grader
from tierwise_core.tiers import glossary, log
from tierwise_core.tiers.render import Renderer

_GLOSSARY_HEADING = "names from the shortened steps, for their spelling only"
SUPPLEMENT_SHARE = 0.5  # of the glossary's room


def glossary_tokens(grader: Grader, start: int) -> int:
    """Returns the room for new names. A glossary that stays in the cache needs only a supplement."""
    tokens = grader.aim.glossary
    for bucket in grader.view.buckets:
        if bucket.kind == "glossary" and bucket.start < start:
            return int(tokens * SUPPLEMENT_SHARE)
    return tokens


def glossary_buckets(renderer: Renderer, grader: Grader, view: View, written: range) -> list[Bucket]:
    """Lists names before the last answer or digest that was written, where the next rewrite can leave them be."""
    history = renderer.history
    place = _place_for_names(view, written)
    if place is None:
        return []
    tokens = glossary_tokens(grader, written.start)
    visible = _visible(renderer, view)
    names = glossary.glossary(history, visible, tokens, _failed_edits(grader))
    if not names:
        return []
    placeholder = renderer.placeholder(history.opening_end, written.stop)
    text = placeholder(_GLOSSARY_HEADING) + "\n" + " ".join(names)
    return [_inserted(renderer, place, text)]


def log_buckets(renderer: Renderer, view: View, whole_from: int) -> list[Bucket]:
    """Writes the Important Log at the ladder's end, since it changes often."""
    texts = log.lines(view.log)
    return [_inserted(renderer, whole_from, text) for text in texts]


def _inserted(renderer: Renderer, place: int, text: str) -> Bucket:
    return renderer.said(place, place, "glossary", 0, text)


def _place_for_names(view: View, written: range) -> int | None:
    for bucket in reversed(view.buckets):
        if bucket.start not in written:
            continue
        if bucket.kind == "digest" or bucket.roles[:1] == ("assistant",):
            return bucket.start
    return None


def _visible(renderer: Renderer, view: View) -> str:
    history = renderer.history
    api = history.api
    texts = []
    for piece in view.pieces(history):
        if piece.end <= history.compaction_start:
            continue
        if piece.bucket:
            items = api.items(piece.raw)
            text = readable_text(api.parts(items))
        else:
            text = readable_text(history.parts(piece.end - 1))
        texts.append(text)
    return "\n".join(texts)


def _failed_edits(grader: Grader) -> set[int]:
    """Finds the starts of the steps with an edit that failed, since its names may be in no file."""
    starts = set()
    for step, record in grader.records.items():
        for action in record.actions:
            if action.role in ("edit", "write") and action.ending.failed:
                starts.add(step.start)
    return starts
