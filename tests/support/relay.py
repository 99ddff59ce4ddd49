"""A relay on loopback that stands for the network to PostgreSQL. It counts round trips, and can make them long.

It reads the client's side of the protocol, so the count doesn't depend on how the bytes are cut into packets, or when.
"""

import contextlib
import queue
import socket
import threading
import time

_WAITS = b"QSHp"  # a query, a sync, a flush or a password, after each of which a client waits
_SYNC, _FLUSH = b"SH"
_PROTOCOL_3 = b"\0\3"


class Relay:
    def __init__(self, port, delay=0.0):
        """`port` is the server's, and `delay` the seconds that each round trip takes."""
        self.delay = delay
        self.trips = 0
        self.bytes = 0  # in both directions
        self._server_port = port
        self._lock = threading.Lock()
        self._open = []
        self._forgotten = set()

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _start(self._accept)
        return self

    def __exit__(self, *exception):
        _hang_up(self._listener, *self._open)

    def url(self, direct):
        return direct.replace(f":{self._server_port}/", f":{self.port}/") + "?sslmode=disable&gssencmode=disable"

    def forget_connections(self):
        """As a firewall does: each client finds out only when it next sends something."""
        self._forgotten.update(self._open)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server_port))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._open += client, server
                self._carry(client, server, _Waits().count)
                self._carry(server, client, lambda data: 0)

    def _carry(self, source, target, count):
        under_way = queue.SimpleQueue()

        def receive():
            with contextlib.suppress(OSError):
                while (data := source.recv(1 << 16)) and source not in self._forgotten:
                    with self._lock:
                        self.trips += count(data)
                        self.bytes += len(data)
                    under_way.put((time.monotonic() + self.delay / 2, data))
            under_way.put(None)

        def deliver():
            with contextlib.suppress(OSError):
                for due, data in iter(under_way.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    target.sendall(data)
            _hang_up(source, target)

        _start(receive)
        _start(deliver)


class _Waits:
    """Counts the messages of one client after which it waits for the server."""

    def __init__(self):
        self._unread = bytearray()
        self._has_started = False
        self._last = None

    def count(self, data):
        self._unread += data
        waits = 0
        while message := self._next_message():
            if not self._has_started:
                self._has_started = message[4:6] == _PROTOCOL_3
                waits += 1
                continue
            kind = message[0]
            is_same_wait = (self._last, kind) == (_SYNC, _FLUSH)  # psycopg ends a pipeline with both
            waits += kind in _WAITS and not is_same_wait
            self._last = kind
        return waits

    def _next_message(self):
        start = 1 if self._has_started else 0  # the first messages have no byte for their kind
        end = start + int.from_bytes(self._unread[start : start + 4])
        if len(self._unread) < max(end, start + 4):
            return None
        message = self._unread[:end]
        del self._unread[:end]
        return message


def _start(work):
    threading.Thread(target=work, daemon=True).start()


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
