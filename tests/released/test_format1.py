"""Format 1, byte for byte.

Every expected value here and in `format-1.hashes.json` was produced by commit e9a31f0. The inputs may follow a rename
in the code, but an expected value never changes: if one of these tests fails, stored archives would be misread.
"""

import contextlib
import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from tests.memory.scenes import PRIYA, chat, tell
from tests.steering.scenes import command
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.store import Branch, Store
from tierwise.archive.tables import attachments, blobs, conversion, views
from tierwise.common.scope import Scope
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Bucket, Kind, LogEntry, Summary, Tool, View
from tierwise_core.memory.conversion import exported_fact, working_fact
from tierwise_core.memory.facts import Fact, Owner, Source
from tierwise_core.memory.screening import Forgotten
from tierwise_core.memory.scrubbing import GONE
from tierwise_core.steering import rounds
from tierwise_core.tiers.ladder import LADDER

HASHES = json.loads(Path(__file__).with_name("format-1.hashes.json").read_text())
each_api = pytest.mark.parametrize("api", HASHES)

SECRET = bytes(range(32))
SCOPE = Scope(tenant="acme", user="änn", project="web")
SUMMARY = Summary(start=1, end=4, text="We read ü.", log=("Use tabs.",))
SMALL = Bucket(start=1, end=2, kind="steps", tier=3, tokens=7, messages=(b'{"a":1}',), roles=("tool",), tags=("hint",))
LARGE = Bucket(start=2, end=4, kind="round", tier=0, tokens=900, messages=(b"x" * 2000,), roles=("assistant",))
VIEW = View(
    buckets=(SMALL, LARGE),
    whole_from=5,
    marker_positions=(2, 4),
    tools=(Tool(name="context_read", wire=b"{}", tokens=11),),
    summary=SUMMARY,
    chosen=(Summary(start=6, end=8, text="Mine."),),
    log=(LogEntry(text="Use tabs.", is_noted=True),),
    is_scrubbed=True,
)
STATE = State(
    view=VIEW,
    length=9,
    at=1750000000.5,
    preamble=b"\x01\xfe",
    wait_for=1200,
    token_ratio=1.25,
    model="gpt-5.4",
    window=8000,
    received=5000,
    planned=3000,
    hinted=1,
)
COMMAND = Command(name="summarize", instructions="Keep ü.")
ROUNDS = rounds.Rounds(
    earlier=(b"call", b"result"),
    answer=b"answer",
    results=(b"ours",),
    log=("Noted.",),
    chosen=(SUMMARY,),
)
FACT = Fact(
    owner=Owner(tenant="acme", audience="user", user="änn", project="web"),
    subject="The C++ Straße",
    attribute="keeper",
    value="\uff3aebulon 東京",
    quote="Zebulon_2 keeps it, in 東京!",
    origin="user",
    source=Source(conversation="3fa9", position=4, node=b"\x01\xfe", document="notes.md"),
    true_from=1700000000.0,
    expires=1800000000.0,
    true_until=1790000000.0,
    state="retired",
    number=3,
    version=3,
    edit=2,
    why="corrected",
    recorded=1710000000.0,
    retired=1720000000.0,
)


@pytest.fixture
def database():
    with contextlib.closing(InMemory()) as opened:
        yield opened


def history_in(api):
    raw = json.dumps(HASHES[api]["body"]).encode()
    return Reader(len).read(Body(APIS[api], raw))


def hexes(hashes):
    return [each.hex() for each in hashes]


# Structs


@pytest.mark.parametrize(
    "sample",
    [VIEW, SMALL, SUMMARY, COMMAND, ROUNDS, FACT, FACT.source],
    ids=lambda sample: type(sample).__name__,
)
def test_the_samples_set_every_field(sample):
    """A field that is added to a working struct fails here, since format 1 has no place for it."""
    for field in msgspec.structs.fields(sample):
        if sample is FACT and field.name in format2.FactLinks.__struct_fields__:
            continue
        assert getattr(sample, field.name) != field.default, field.name
        if field.default_factory is not msgspec.NODEFAULT:
            assert getattr(sample, field.name) != field.default_factory(), field.name


def test_a_state():
    stored = (
        b'{"view":{"buckets":[],"tail":0,"anchors":[],"tools":[],"summary":null,"chosen":[],"log":[],'
        b'"is_scrubbed":false},"length":9,"at":1750000000.5,"preamble":"Af4=",'
        b'"rent":{"2":1.5,"5":2.0,"7":0.0,"9":4.25},"wait_for":1200,"scale":1.25,"model":"gpt-5.4","window":8000,'
        b'"received":5000,"planned":3000,"hinted":1}'
    )

    assert conversion.unpack_state(stored, VIEW) == STATE


def test_a_view_and_its_shared_bucket(database):
    stored_view = (
        b'\x82\xa7buckets\x92\x98\x01\x02\xa5steps\x03\x07\x91\xc4\x07{"a":1}\x91\xa4tool\x91\xa4hint'
        b"\xc4\x10\x87\x95\xdb\xc0\x1b\xdf@pb\xa9:\xa8}EV\xfc"
        b"\xa4rest\x88\xa7buckets\x90\xa4tail\x05\xa7anchors\x92\x02\x04"
        b"\xa5tools\x91\x93\xaccontext_read\xc4\x02{}\x0b"
        b"\xa7summary\x94\x01\x04\xabWe read \xc3\xbc.\x91\xa9Use tabs."
        b"\xa6chosen\x91\x94\x06\x08\xa5Mine.\x90\xa3log\x91\x92\xa9Use tabs.\xc3\xabis_scrubbed\xc3"
    )
    stored_bucket = b"\x98\x02\x04\xa5round\x00\xcd\x03\x84\x91\xc5\x07\xd0" + b"x" * 2000 + b"\x91\xa9assistant\x90"

    with database.write() as db:
        key = views.put(db, SCOPE.key, VIEW)
        keys = views.blob_keys(db, key)

        assert hexes(keys) == ["a299d5b488021dac7b299747c274107e", "8795dbc01bdf407062a93aa87d4556fc"]
        assert blobs.get(db, keys) == [stored_view, stored_bucket]
        assert views.get(db, key) == VIEW


def test_a_command():
    stored = '{"name":"summarize","instructions":"Keep ü."}'

    assert conversion.pack_command(COMMAND) == stored
    assert conversion.unpack_command(stored) == COMMAND


def test_hidden_rounds():
    stored = (
        b"\x85\xa7earlier\x92\xc4\x04call\xc4\x06result\xa6answer\xc4\x06answer\xa7results\x91\xc4\x04ours"
        b"\xa3log\x91\xa6Noted.\xa6chosen\x91\x94\x01\x04\xabWe read \xc3\xbc.\x91\xa9Use tabs."
    )

    assert conversion.pack_rounds(ROUNDS) == stored
    assert conversion.unpack_rounds(stored) == ROUNDS


def test_a_summary():
    stored = b"\x94\x01\x04\xabWe read \xc3\xbc.\x91\xa9Use tabs."

    assert conversion.pack_summary(SUMMARY) == stored
    assert conversion.unpack_summary(stored) == SUMMARY
    assert SUMMARY.key == "summary:64377ec615167fa91e972aff51671f5b"


def test_a_forgotten_fact():
    stored = bytes.fromhex(
        "94 9202c40cf63936b1fc7386fb3f259b4b 9203c40ce357976db36bb87247f48ff6 9207c40cf9a2ad3416f834b769f05173 c40201fe"
    )
    forgotten = Forgotten(SECRET, [conversion.unpack_tombstone(stored)])

    assert forgotten.is_in(FACT.quote)
    assert forgotten.is_in(f"{FACT.subject}: {FACT.value}")
    assert forgotten.is_in(FACT.value, FACT.source.node)
    assert not forgotten.is_in(FACT.value)


def test_an_exported_fact():
    exported = (
        r'{"owner":["acme","user","\u00e4nn","web"],"subject":"The C++ Stra\u00dfe","attribute":"keeper",'
        r'"value":"\uff3aebulon \u6771\u4eac","quote":"Zebulon_2 keeps it, in \u6771\u4eac!","origin":"user",'
        r'"source":{"conversation":"3fa9","position":4,"node":"Af4=","document":"notes.md"},'
        r'"true_from":1700000000.0,"expires":1800000000.0,"true_until":1790000000.0,"state":"retired","number":3,'
        r'"version":3,"edit":2,"why":"corrected","recorded":1710000000.0,"retired":1720000000.0}'
    )

    assert json.dumps(msgspec.to_builtins(exported_fact(FACT)), separators=(",", ":")) == exported
    assert working_fact(msgspec.json.decode(exported, type=format1.Fact)) == FACT


# Hashes


def test_the_json_that_is_hashed():
    plain = loads(r'{"z": [1.50, 1e2, 12345678901234567890123, null], "a": "é\n\u2028\u007f/\u0001"}')
    with_half_an_emoji = loads(r'{"z": "é", "a": "é\ud83d"}')

    assert dumps(plain, sort=True) == (
        b'{"a":"\xc3\xa9\\n\xe2\x80\xa8\x7f/\\u0001","z":[1.50,1e2,12345678901234567890123,null]}'
    )
    assert dumps(with_half_an_emoji, sort=True) == b'{"a":"\\u00e9\\ud83d","z":"\xc3\xa9"}'


@each_api
def test_the_canonical_form_and_the_thinking_of_each_message(api):
    history = history_in(api)

    assert hexes(info.identity for info in history.info) == HASHES[api]["identities"]
    assert hexes(info.content for info in history.info) == HASHES[api]["contents"]


@each_api
def test_the_keys_of_hidden_rounds(api):
    history = history_in(api)
    answers = [history.items(index) for index, info in enumerate(history.info) if info.role == "assistant"]

    assert hexes(rounds.key(history.api, answer) for answer in answers) == HASHES[api]["answer keys"]


@each_api
def test_the_rows_of_a_history_and_its_preamble(database, api):
    expected = HASHES[api]
    branch = Branch(SCOPE, history_in(api))

    Store(database).commit(branch, None, State(), "forwarded", None)

    with database.read() as db:
        rows = db.execute("SELECT id, parent, message FROM nodes ORDER BY position").fetchall()
        (preamble_key,) = db.execute("SELECT preamble FROM requests").fetchone()
        preamble = blobs.get_one(db, preamble_key)
    nodes, parents, message_keys = zip(*rows, strict=True)
    assert hexes(nodes) == hexes(branch.nodes) == expected["nodes"]
    assert hexes(parents) == [expected["root"], *expected["nodes"][:-1]]
    assert hexes(message_keys) == expected["message keys"]
    assert branch.history.preamble.identity.hex() == expected["preamble identity"]
    assert preamble_key.hex() == expected["preamble key"]
    assert preamble.decode() == expected["preamble"]


def test_a_scope_and_a_tenant():
    assert SCOPE.key.hex() == "65f00d6dc5e7590ae4744461f8b55c8a"
    assert format1.tenant_of_credentials(SECRET, ["sk-one", "sk-two"]) == "key-136db5c16414f4480604a3f5"


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("ann", "ann"),
        ("a\0b", "ab~9db18af7360cd5d03bddf6a34395bcbe"),
        ("\ud83d", "\ufffd~2ef39d7e532783c70326bd1414557d41"),
        ("x" * 201, "x" * 200 + "~dd61b338a61281955ffcee55ec24d69c"),
    ],
    ids=["plain", "with a nul", "half an emoji", "long"],
)
def test_a_stored_name(name, stored):
    assert format1.storable_name(name) == stored


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("ann@acme.com", "ann@acme.com"),
        ("", "_"),
        ("Ann Lee", "ann-lee~a36e143c5359c53e"),
        ("../..", "_~0cfd1c96cbc0c0e0"),
        ("x" * 65, "x" * 64 + "~9537c5fdf120482f"),
    ],
)
def test_a_mirror_folder(name, folder):
    assert format1.mirror_folder(name) == folder


def test_the_tag_of_notes():
    assert format1.notes_tag("project", "Use ü.\n") == "notes:project:7:a21307bae8d93839b64dc4ce5260a1d7"


def test_the_key_of_a_lock_in_postgresql():
    assert format1.advisory_lock_key(b"schema") == 17680855146231420


# Values


def test_the_numbers_of_the_tiers():
    assert [tier.name for tier in LADDER] == [
        *("whole", "no thinking", "excerpts", "result stubs", "short arguments", "argument stubs"),
        *("digest", "brief digest", "summary"),
    ]


def test_the_kinds_of_buckets_and_attachments():
    assert set(get_args(Kind)) == {"steps", "digest", "summary", "glossary", "bridge", "round", "noted", "hidden"}
    assert set(get_args(attachments.Kind)) == {"rounds", "summary"}


def test_the_mark_of_what_was_forgotten():
    assert GONE == "[forgotten]"


def test_the_words_and_numbers_that_a_conversation_leaves(start_proxy):
    proxy = start_proxy(budget=8000, summaries=False)
    agent = proxy.agent()

    rewritten = agent.work_until_rewritten()
    agent.work(100)  # through many rewrites
    command(agent, "/context")

    rows = proxy.archive.sql("SELECT action, reason FROM requests")
    actions, reasons = zip(*rows, strict=True)
    assert {"rewritten", "appended", "command"} <= set(actions) <= {"forwarded", "rewritten", "appended", "command"}
    assert {None} < set(reasons) <= {None, "budget", "pays", "cold", "asked"}
    assert b"[tierwise: " in rewritten.sent.raw
    assert agent.history[-1]["content"].startswith("[Tierwise]")


@pytest.mark.sqlite
def test_the_names_that_memory_and_the_mirror_leave(start_proxy, tmp_path):
    proxy = start_proxy(memory=True, dream_tokens_per_day=0, mirror_dir=tmp_path / "mirror")

    tell(proxy, PRIYA)
    chat(proxy).say("Hello.")
    proxy.stop()

    [(tenant,)] = proxy.archive.sql("SELECT DISTINCT tenant FROM conversations")
    names = {name for (name,) in proxy.archive.sql("SELECT name FROM meta")}
    stored = [blobs.unpacked(data) for (data,) in proxy.archive.sql("SELECT data FROM blobs")]
    assert names == {"secret", "facts", f"memory:{tenant}", f"mirror:{tmp_path / 'mirror'}"}
    assert any(b"\xa9memory:f1" in blob for blob in stored)  # the tag of a brief
    assert {"archive.db", "write.lock", "mirror.lock"} <= {path.name for path in proxy.data_dir.iterdir()}
