"""Tests wait for events, and never for a length of time."""

import time

TIMEOUT = 180
"""Seconds until a wait counts as a hang. It is far more than a busy machine needs, and no passing test uses it up."""

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05


def eventually(condition, timeout=TIMEOUT):
    """Waits until the condition gives something true, and returns that.

    It asks less and less often, so that a long wait leaves the processor to what it is waiting for.
    """
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return result
