"""python -m benchmarks.sessions"""

import gzip
import json

import pytest

from benchmarks import sessions
from tests.replay.logs import result, use
from tests.support import prose
from tierwise.commands.replay.simulation import Options
from tierwise.settings import Settings


def stretch(opening, start):
    items = [{"role": "user", "content": opening}]
    for step in range(2):
        items.append({"role": "assistant", "content": [use(f"toolu_{step}", path=f"{step}.py")]})
        items.append({"role": "user", "content": [result(f"toolu_{step}", prose(step, 100))]})
    items.append({"role": "assistant", "content": "Done."})
    return {"items": items, "times": [start + 300 * index for index in range(len(items))], "first": 1}


def direct_calls(path, ttl="1h", output=0):
    session = {
        "name": "short",
        "dialect": "anthropic",
        "recorded_model": "claude-sonnet-4-6",
        "histories": [stretch("Mend it.", 1000), stretch("A summary of the work so far.", 3000)],
        "prefix": 20_000,
        "tools": ["Read"],
        "ttl": ttl,
        "scale": 1.5,
        "recorded": {"requests": 6, "output": output},
    }
    path.write_bytes(gzip.compress(json.dumps(session).encode()))
    replayed = sessions.replay(path, Options(Settings(), swept=(), model=None, uses_times=True))
    return [row.outcomes["direct"] for row in replayed.rows]


def test_a_session_keeps_its_system_text_scale_compactions_and_cache_lifetime(tmp_path):
    calls = direct_calls(tmp_path / "session.json.gz")
    assert calls[0].tokens == pytest.approx(30_000, rel=0.01)
    assert calls[3].tokens < calls[2].tokens
    assert [call.cached > 0 for call in calls] == [False] + [True] * 5
    assert not any(call.cached for call in direct_calls(tmp_path / "session.json.gz", ttl="5m"))


def test_the_reported_output_is_billed(tmp_path):
    calls = direct_calls(tmp_path / "session.json.gz", output=6000)
    assert sum(call.whole_tokens - call.bill for call in calls) == pytest.approx(5 * 6000, rel=0.01)


def test_a_file_that_is_no_session_is_named(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Hello.")
    with pytest.raises(SystemExit, match=r"notes\.txt"):
        sessions.replay(path, None)
