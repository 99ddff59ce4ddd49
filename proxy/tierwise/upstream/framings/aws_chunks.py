"""Claude's streams over InvokeModel, where each event of the Messages API is the base64 in a frame called `chunk`."""

import base64

from tierwise.upstream.framings.aws_events import AwsEvents
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.sse import Event

_CHUNK = "chunk"


class AwsChunks(AwsEvents):
    def event(self, name: str, payload: Json) -> bytes:
        try:
            data = object_in(base64.b64decode(payload["bytes"]))
        except (KeyError, TypeError, ValueError):  # no chunk, so it means nothing to the API
            data = {}
        return sse.event(data, named=False)

    def exception(self, name: str, payload: Json) -> bytes:
        return sse.named_event(name, payload | {"type": "error", "error": {"type": name}})

    def content(self, event: Event) -> tuple[str, bytes]:
        return _CHUNK, dumps({"bytes": base64.b64encode(event.data).decode()})
