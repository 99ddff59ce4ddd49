"""Finding and filing a request is no more work among many look-alikes than among a few."""

import json
from contextlib import closing

import pytest

from tierwise.archive.opening import open_database
from tierwise.archive.store import Branch, Store
from tierwise.common.scope import Scope
from tierwise.settings import Settings
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State

CHAT = APIS["chat"]
ANSWER = "That is outside what I can help with here, so please write to our staff, who will answer within a day."
READER = Reader(len)
HABITS = {
    "one question under new system text": lambda n: [(f"Ticket {n}", ["Sort it."])],
    "one request again and again": lambda n: [("Be brief.", ["Ping"])],
    "one answer to wrapped questions": lambda n: [("Be brief.", [f"<{n}>"]), ("Be brief.", [f"{n}", ANSWER, "<?>"])],
    "a change of mode after one greeting": lambda n: [(f"Reader {n}", ["Hi"]), (f"Plan {n}", ["Hi", ANSWER, "Go on."])],
    "a long step after one greeting": lambda n: [(f"Reader {n}", ["Hi"]), (f"Reader {n}", ["Hi", ANSWER] * 9 + ["?"])],
}


def file(store, at, system, texts):
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    body = {"model": "gpt-5.4", "messages": [{"role": "system", "content": system}, *messages]}
    branch = Branch(Scope("shop"), READER.read(Body(CHAT, json.dumps(body).encode())))
    entry = store.commit(branch, store.find(branch), State(length=len(texts), at=at), "forwarded", None)
    answer = json.dumps({"role": "assistant", "content": ANSWER}).encode()
    store.finish(branch, entry, [[(answer, READER.info(CHAT, answer))]], None, None, at)


@pytest.mark.sqlite
@pytest.mark.parametrize("habit", HABITS)
def test_the_database_takes_as_many_steps_after_ten_times_the_requests(tmp_path, habit):
    steps = []
    with closing(open_database(Settings(data_dir=tmp_path))) as database:
        for lend in (database.read, database.write):
            with lend() as db:
                db.set_progress_handler(lambda: steps.append(None), 10)
        store = Store(database)
        taken = []
        for number in range(200):
            steps.clear()
            for system, texts in HABITS[habit](number):
                file(store, number, system, texts)
            taken.append(len(steps))
    assert 0 < taken[-1] <= 1.1 * taken[20]
