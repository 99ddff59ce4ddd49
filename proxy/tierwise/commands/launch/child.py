"""Running a command as if we were not between it and the shell."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import NoReturn

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_KILLED = 128  # a shell adds the number of the signal to this


def run(command: list[str], env: dict[str, str]) -> int:
    """Runs a command, passing signals on to it, and returns its status, which is negative if a signal ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not _is_from_terminal(number):
            child.send_signal(number)

    old_handlers = {}
    for number in _heeded_signals():
        old_handlers[number] = signal.signal(number, pass_on)
    try:
        child = subprocess.Popen(command, env=env, close_fds=False)
        for number in early:
            child.send_signal(number)
        return child.wait()
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


def exit_like(status: int) -> NoReturn:
    """Ends as the command did. We die of an interrupt as well, since only then does a shell stop a loop."""
    if status == -signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    if status < 0:
        sys.exit(_KILLED + abs(status))
    sys.exit(status)


def _heeded_signals() -> Iterator[int]:
    """Yields the signals to pass on: those that this system has, and that are not ignored, as under nohup."""
    for name in _PASSED_ON:
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            yield number


def _is_from_terminal(number: int) -> bool:
    """Tells whether the terminal has signalled the command too. A second Ctrl-C would make most agents quit."""
    name = signal.Signals(number).name
    return name in _FROM_KEYBOARD and _in_foreground()


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
