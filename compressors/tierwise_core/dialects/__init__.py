"""How each API spells a request."""

from tierwise_core.dialects.anthropic import Anthropic
from tierwise_core.dialects.base import Dialect
from tierwise_core.dialects.chat import Chat
from tierwise_core.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Anthropic(), Responses())}
