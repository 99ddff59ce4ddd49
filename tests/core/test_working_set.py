"""Conversations that take turns keep finding what was worked out for them, and those that have ended take no room."""

import json

import pytest

from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.studied import Studied, key_of


def hits_in_a_round(cache, keys):
    hits = 0
    for key in keys:
        if cache.get(key):
            hits += 1
        else:
            cache.put(key, "value")
    return hits


def test_keys_that_never_come_back_take_the_least_room():
    cache = WorkingSet(10, 100)
    hits_in_a_round(cache, range(1000))

    assert cache.weight == 10


@pytest.mark.parametrize(("live", "found"), [(10, 10), (60, 60), (101, 100), (1000, 100)])
def test_of_keys_that_take_turns_as_many_are_found_as_fit(live, found):
    cache = WorkingSet(10, 100)
    hits = [hits_in_a_round(cache, range(live)) for _ in range(5)]

    assert hits[2:] == [found] * 3
    assert cache.weight == found


def test_keys_that_were_turned_away_get_the_room_of_those_that_have_ended():
    cache = WorkingSet(10, 100)
    for _ in range(3):
        hits_in_a_round(cache, range(1000))

    assert [hits_in_a_round(cache, range(500, 550)) for _ in range(3)][-1] == 50


def test_a_value_that_outweighs_the_cache_is_kept_alone():
    cache = WorkingSet(10, 100)
    cache.put("small", "value")
    cache.put("large", "value", weight=500)

    assert (cache.get("small"), cache.get("large")) == (None, "value")


def body_of(talk, length):
    """All open alike, as those of an app with examples in its prompt do."""
    texts = [f"Example {n}." if n < 6 else f"Talk {talk}, message {n}." for n in range(length)]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return Body(APIS["chat"], json.dumps({"model": "gpt-5.4", "messages": messages}).encode())


def test_among_many_conversations_only_new_messages_are_studied():
    counted = []
    reader = Reader(lambda text: counted.append(text) or len(text))
    for talk in range(40):
        reader.read(body_of(talk, 601))
    counted.clear()

    history = reader.read(body_of(0, 603))
    assert [text for text in counted if int(text.split()[-1][:-1]) >= 32] == [
        "Talk 0, message 601.",
        "Talk 0, message 602.",
    ]
    assert history.info == Reader(len).read(body_of(0, 603)).info


def test_a_packed_run_gives_nothing_for_a_changed_message_or_another_api():
    body = body_of(0, 40)
    info = Reader(len).read(body).info
    keys = list(map(key_of, body.messages))
    studied = Studied()
    studied.put_history(body.api, keys, info, start=0)
    keys[35] = key_of(b"another message")

    assert studied.in_history(body.api, keys, start=30) == [*info[30:35], None, *info[36:]]
    assert not any(studied.in_history(APIS["anthropic"], keys, start=0))
