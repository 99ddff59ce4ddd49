"""Ports for servers that take a while to listen, or that stop and come back."""

import socket
import weakref


def reserve_port(owner):
    """A port that the system hands to no other test while `owner` lives.

    The socket that holds it never listens, so a server can bind beside it, and until then a connection is refused.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("", 0))  # BSD lets two sockets share a port only if their addresses differ
    weakref.finalize(owner, holder.close)
    return holder.getsockname()[1]
