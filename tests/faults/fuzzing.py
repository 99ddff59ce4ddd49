"""What must hold for any bytes, and ways to make up such bytes. The tests use seeds, and `trials.fuzz` coverage."""

import json
import random
from decimal import Decimal, InvalidOperation
from itertools import pairwise

from tests.support.wires import WIRES
from tierwise.simulator import Answer, Call
from tierwise.simulator.apis import Turn, api_for
from tierwise.simulator.prompt import Usage
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import BadRequest
from tierwise_core.apis.replies import StreamOptions
from tierwise_core.common import exact_json
from tierwise_core.common.exact_json import MAX_DEPTH, BadJson
from tierwise_core.common.sse import EventReader
from tierwise_core.conversation.reader import Reader

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    2**70,
    1.5,
    "",
    "x",
    "\ud83d",
    "a\n\nb",
    "😀",
    [],
    [None],
    [{}],
    [[]],
    {},
    {"type": {}},
]
ODD_BYTES = [
    *(b"\\ud83d", b"\\\\", b"\\u0", b"\xff", b"\xed\xa0\xbd", b"\0", b"1e999", b"-0", b"NaN", b"9" * 5000, b"[" * 300),
    *(b"\n", b"\r", b"\n\n", b"data:", b"[DONE]", b'"', b",", b":", b"{", b"}", b"[", b"]", b" ", b"\x0c"),
]
NAMES = ["type", "role", "content", "index", "message", "delta", "id", "error", "usage", "tool_calls", "output_index"]
ANSWER = Answer("Hi there", thinking="Hm", calls=[Call("context_read", {"id": "m3"}), Call("run", {"n": 1})])


def sample_stream(api):
    spelling = api_for(WIRES[api].path)
    body = {
        "model": "m",
        "messages": [],
        "input": [],
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"name": "context_read"}],
    }
    return b"".join(spelling.stream(Turn(1, body, ANSWER, Usage(10, 0, 0), False)))


def sample_body(api):
    wire = WIRES[api]
    events = [json.loads(line[5:]) for line in sample_stream(api).splitlines() if line.startswith(b"data: {")]
    answer = wire.streamed(events)
    image = {"type": "image", "cache_control": {"ttl": "1h"}}
    history = [{"role": "user", "content": [{"type": "text", "text": "café"}, image]}, *answer]
    history += wire.results([(call, "ok") for call in wire.call_ids(answer)])
    fields = {"model": "m", "top_p": 0.5, "tools": [wire.tool("run")], "tool_choice": "auto", "metadata": {"a": 1}}
    return json.dumps(fields | wire.request("Be brief.", history)).encode()


def mutated(raw, rng):
    """One change: to the bytes, to the order of the lines, or to a value inside the JSON of one line."""
    if (choice := rng.random()) < 0.2:
        at = rng.randint(0, len(raw))
        return raw[:at] + rng.choice([*ODD_BYTES, b""]) + raw[at + rng.choice([0, 0, 1, 5]) :]
    lines = raw.split(b"\n\n")
    at = rng.randrange(len(lines))
    if choice < 0.3:
        lines[at] = rng.choice(lines)
    else:
        before, brace, rest = lines[at].partition(b"{")
        try:
            lines[at] = before + json.dumps(_changed(json.loads(brace + rest), rng)).encode()
        except (ValueError, RecursionError):
            return raw
    return b"\n\n".join(lines)


def _changed(value, rng):
    holders = [value]
    for holder in holders:
        inner = holder.values() if isinstance(holder, dict) else holder
        holders += [each for each in inner if isinstance(each, dict | list) and each]
    holder = rng.choice(holders)
    key = rng.choice([*holder, rng.choice(NAMES)] if isinstance(holder, dict) else range(len(holder)))
    if rng.random() < 0.15 and (isinstance(holder, list) or key in holder):
        del holder[key]
    elif isinstance(holder, dict) and isinstance(holder.get(key), str) and rng.random() < 0.3:
        holder[key] += rng.choice(["\ud83d", "\n\n", "x"])
    else:
        holder[key] = json.loads(json.dumps(rng.choice(holders if rng.random() < 0.2 else ODD_VALUES)))
    return value


def variants(raw, count):
    for seed in range(count):
        rng, variant = random.Random(seed), raw
        for _ in range(rng.randint(1, 5)):
            variant = mutated(variant, rng)
        yield variant


def check_body(api, raw):
    """We read what the standard library reads, and refuse the rest by name. Returns whether the body was taken."""
    dialect, expected = APIS[api], _standard(raw)
    try:
        body = Body(dialect, raw)
        history = Reader(len).read(body)
        dialect.why_unsaved(body.fields)
    except BadRequest:
        return False
    except BadJson:
        is_deep = raw.count(b"[") + raw.count(b"{") >= MAX_DEPTH
        assert not isinstance(expected, dict) or is_deep or not "".join(expected).isascii(), "good JSON was refused"
        return False
    assert isinstance(expected, dict), "bad JSON was taken"
    if isinstance(expected.get(dialect.history_field), list):
        again = _standard(body.with_history(body.messages, {}))
        assert _rounded(again) == _rounded(expected), "putting it together again changed it"
        assert all(bytes(entry) in raw for entry in body.fields[dialect.history_field]), "a message was respelled"
    assert all(one.end <= next_.start for one, next_ in pairwise(history.steps)), "steps overlap"
    assert 0 <= history.opening_end <= len(history) and 0 <= history.newest_start <= len(history)
    for start in (0, len(history) // 2, len(history)):
        answers = sum(step.role == "assistant" and step.start >= start for step in history.steps)
        assert history.has_answers(answers, start) and not history.has_answers(answers + 1, start)
    _ = body.forces, body.wants_json, body.max_output, history.takes_tools, history.command
    return True


def _standard(raw):
    def number(text):
        try:
            return Decimal(text)
        except InvalidOperation:
            return Decimal(float(text))

    def refuse(constant):
        raise ValueError(constant)

    try:
        return json.loads(raw.decode(), parse_float=number, parse_int=number, parse_constant=refuse)
    except (ValueError, RecursionError):
        return None


def _rounded(fields):
    """A number at the top level, such as `temperature`, is kept as a double."""
    return {name: float(value) if isinstance(value, Decimal) else value for name, value in fields.items()}


class _Screen:
    def is_ours(self, tool_name):
        return tool_name == "context_read"

    def hides(self, name, arguments):
        return self.is_ours(name)

    def cited(self, kind, number):
        return number + 1


def check_stream(api, raw):
    """No bytes make a stream fail, depend on how they were cut, or change on the way unless we hide something."""
    rng, reader, replies = random.Random(len(raw)), EventReader(), APIS[api]
    edges = [0, *sorted(rng.randint(0, len(raw)) for _ in range(30)), len(raw)]
    events = [event for start, end in pairwise(edges) for event in reader.feed(raw[start:end])]
    assert events == EventReader().feed(raw), "the events depend on the cuts"
    assert b"".join(event.raw for event in events) + reader.rest() == raw, "bytes were lost"

    plain = replies.stream(StreamOptions())
    sent = [plain.feed(event) for event in events if not plain.ended]
    relayed = EventReader().feed(b"".join(sent) + plain.close(plain.reply))
    assert sorted(relayed) == sorted(events[: len(sent)]), "an event was changed or lost"

    screened, rounds, written = replies.stream(StreamOptions(_Screen(), hide_usage=True)), [], []
    for _ in range(2):
        if rounds:
            written.append(screened.end_round())
            screened.begin_round()
        written += [screened.feed(event) for event in events if not screened.ended]
        written.append(screened.keep_alive())
        rounds.append(screened.reply)
    shown = replies.shown(rounds, _Screen())
    written += [screened.close(shown), screened.failure(APIS[api].error(502, "Gone."))]
    for piece in filter(None, set(written) - {event.raw for event in events}):
        for event in EventReader().feed(piece):
            is_plain = event.raw in (b": waiting\n\n", b"data: [DONE]\n\n") or event in events
            assert is_plain or isinstance(_standard(event.data), dict), "we wrote a broken event"

    for reply in (plain.reply, shown):
        replies.usage(reply), replies.is_cut_short(reply), exact_json.dumps(reply)
        for answer in replies.answers(reply):
            APIS[api].calls(answer)


TARGETS = {"body": (sample_body, check_body), "stream": (sample_stream, check_stream)}
