"""What an API must tell us if its answers cite a request's documents by their number."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from tierwise_core.apis.messages import Items
from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import Source

Renumber = Callable[[str, int], int | None]  # from a kind of source and a number to another number, or to none


class CitationFormat(ABC):
    # These spare us parsing: JSON in which they find nothing has no source, or no citation.
    source_sign: ClassVar[re.Pattern[bytes]]
    citation_sign: ClassVar[re.Pattern[bytes]]

    @abstractmethod
    def sources(self, items: Items) -> list[Source]:
        """Returns the sources in a message, in their order."""

    @abstractmethod
    def renumbered(self, holder: Json, renumber: Renumber) -> Json:
        """Returns an item or a whole response with other numbers in its citations, less those that get none."""
