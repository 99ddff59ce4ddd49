"""Serves a request that offers another protocol as if it had not, which RFC 9110 allows.

Java's HttpClient offers HTTP/2 with every plain request, and uvicorn's quick parser then skips the body.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class DecliningUpgrades(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            if self._has_offer():
                [body_start] = upgrade.args
                self._read_again(data[body_start:])

    def on_headers_complete(self) -> None:
        if not self._has_offer():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._has_offer():
            super().on_message_complete()

    def _has_offer(self) -> bool:
        """Tells whether the request offers another protocol. A WebSocket's handshake is left for the app to refuse."""
        if not self.parser.should_upgrade():
            return False
        return any(name == b"upgrade" and value.lower() != b"websocket" for name, value in self.headers)

    def _read_again(self, rest: bytes) -> None:
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [name + b": " + value for name, value in self.headers if name != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", rest]))
