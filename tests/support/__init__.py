"""What tests need in order to read as conversations. The fixtures are in conftest.py."""

from tests.support.agent import CLIENT_HEADER, Agent, Exchange
from tests.support.checks import assert_append_only, marks, raw_messages, rewrites, text_of
from tests.support.clock import Clock
from tests.support.material import prose, source_file, tool
from tests.support.proxy import BUDGET, SHORT_SHARE, Proxy, ProxyProcess
from tests.support.waiting import TIMEOUT, eventually

__all__ = [
    "BUDGET",
    "CLIENT_HEADER",
    "SHORT_SHARE",
    "TIMEOUT",
    "Agent",
    "Clock",
    "Exchange",
    "Proxy",
    "ProxyProcess",
    "assert_append_only",
    "eventually",
    "marks",
    "prose",
    "raw_messages",
    "rewrites",
    "source_file",
    "text_of",
    "tool",
]
