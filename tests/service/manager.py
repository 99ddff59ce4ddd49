"""A program that stands in for `systemctl` or `launchctl`. It starts a unit's command, with none of our variables."""

import contextlib
import os
import plistlib
import re
import signal
import subprocess
import sys
from pathlib import Path

WORD = re.compile(rb'"((?:[^"\\]|\\.)*)"')


def systemd_words(unit, setting):
    """Reads quoted words as systemd does, and fails at whatever it would expand."""
    line = re.search(rf"(?m)^{setting}=(.*)".encode(), unit)
    for word in WORD.findall(line[1]) if line else ():
        for special in (b"%", b"$") if setting == "ExecStart" else (b"%",):
            assert special not in word.replace(special * 2, b"")
            word = word.replace(special * 2, special)
        yield os.fsdecode(word.decode("unicode_escape").encode("latin-1"))


def start(unit, running):
    assert not running.exists()
    raw = unit.read_bytes()
    if unit.suffix == ".plist":
        agent = plistlib.loads(raw)
        command, env = agent["ProgramArguments"], agent["EnvironmentVariables"]
    else:
        command = list(systemd_words(raw, "ExecStart"))
        env = dict(word.split("=", 1) for word in systemd_words(raw, "Environment"))
    env |= {name: os.environ[name] for name in ("HOME", "PYTHONPYCACHEPREFIX") if name in os.environ}
    with running.with_name("journal").open("ab") as log:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, env=env, cwd="/", start_new_session=True, **pipes)
    running.write_text(str(process.pid))


def stop(running):
    if running.exists():
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(running.read_text()))
            process.send_signal(signal.SIGTERM)
            while process.status() != psutil.STATUS_ZOMBIE:
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(0.05)
        running.unlink()


def main(folder, *words):
    running = Path(folder, "running")
    match words:
        case ["--user", "enable", "--now", unit] | ["bootstrap", _, unit]:
            start(Path(unit), running)
        case ["--user", "disable", "--now", _] | ["--user", "stop", _] | ["bootout", _]:
            stop(running)
        case ["--user", "is-enabled", _]:
            return not running.exists()
        case ["print", target]:
            return target.count("/") == 2 and not running.exists()
        case ["--user", "show", _] | ["--user", "daemon-reload"]:
            pass
        case _:
            return f"unknown command: {words}"
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
