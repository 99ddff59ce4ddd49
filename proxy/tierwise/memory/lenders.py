"""Which request lends its key and its rules for data to the dream of a conversation."""

from tierwise.jobs.side_calls import SideModel

_MOST_CONVERSATIONS = 100  # of one scope


class Lenders:
    """The ways to a model that one scope's requests have had since it was last dreamed of. They hold credentials."""

    def __init__(self) -> None:
        self._by_conversation: dict[str, SideModel] = {}  # the newest last

    def add(self, conversation: str, model: SideModel) -> None:
        self._by_conversation.pop(conversation, None)
        self._by_conversation[conversation] = model
        if len(self._by_conversation) > _MOST_CONVERSATIONS:
            del self._by_conversation[next(iter(self._by_conversation))]

    def of(self, conversation: str) -> SideModel | None:
        return self._by_conversation.get(conversation)

    @property
    def newest(self) -> SideModel:
        return next(reversed(self._by_conversation.values()))
