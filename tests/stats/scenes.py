"""Archives with more sessions than a test could play, written as rows."""

import itertools
import json
import time

from tests.support.command_line import run_command
from tierwise.archive.databases.database import insert

_ids = (f"{number:012x}" for number in itertools.count())
_NAMES = dict.fromkeys(["tenant", "end_user", "project", "title"], "") | {"api": "chat", "model": "gpt-5.4"}
_PLACE = dict.fromkeys(["scope", "tip", "head"], b"") | {"length": 1, "requests": 1, "dreamed": 0}
_REQUEST = dict.fromkeys(["node", "preamble", "state"], b"") | {"position": 1, "action": "appended"}
_FIGURES = {"original": 9000, "sent": 6000, "cached": 0, "written": 0, "output": 50, "payment": "metered"}
_SIGNS = {"user_turns": 1, "repeated_reads": 0, "failed_calls": 0}


def add_conversation(db, *requests, **columns):
    """Each request is a dict of the columns that matter. Returns the conversation's id."""
    name = next(_ids)
    now = time.time()
    insert(db, "conversations", id=name, **_NAMES | _PLACE | {"created": now, "updated": now} | columns)
    for number, request in enumerate(requests, 1):
        usual = _REQUEST | _FIGURES | _SIGNS | {"at": now, "direct_cost": request.get("cost")}
        insert(db, "requests", conversation=name, number=number, **usual | request)
    return name


def add_drawn(db, is_held_out, *requests, share=0.5, **columns):
    group = {"session": next(_ids), "holdout_share": share, "is_held_out": int(is_held_out)}
    return add_conversation(db, *requests, **group | columns)


def stats(data_dir, *flags, status=0):
    return run_command("stats", "--data-dir", data_dir, *flags, status=status).output


def stats_json(data_dir, *flags):
    return json.loads(stats(data_dir, "--json", *flags))


def unwrapped(text):
    return " ".join(text.split())
