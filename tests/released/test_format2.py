"""The bytes of what format 2 adds. Once it is released, no expectation here may change."""

import msgspec

from tierwise.archive.tables import conversion, request_events
from tierwise_core.common import format2
from tierwise_core.conversation.account import Account, Cached
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View

VIEW = View(whole_from=4)
ACCOUNT = Account(
    direct_cache=(Cached(lane=7, position=9, used=1750000000, lifetime=300, is_exact=True),),
    view_cache=(Cached(lane=8, position=4, used=1749999990, lifetime=3600, is_exact=False),),
    direct_cost=5100,
    view_cost=4200,
    summarised=4,
    lead=900,
    unread=2,
    stake=7000,
    sent_ratio=1.5,
    direct_ratio=1.125,
    answered=9,
)
STATE = State(
    view=VIEW,
    is_shadow=True,
    account=ACCOUNT,
    length=9,
    tail=2,
    at=1750000000.5,
    preamble=b"\x01\xfe",
    left=((b"\x02\xfd", 1749999980),),
    wait_for=1200,
    token_ratio=1.25,
    model="gpt-5.4",
    window=8000,
    window_until=1750003600.0,
    unedited_until=1750000900.0,
    counted=3750,
    received=5000,
    planned=3000,
    hinted=1,
)
STORED_STATE = (
    b'{"shadow":true,"account":[[[7,9,1750000000,300,1]],[[8,4,1749999990,3600,0]],5100,4200,4,900,2,7000,'
    b"1.5,1.125,9],"
    b'"length":9,"tail":2,"at":1750000000.5,"preamble":"Af4=","left":[["Av0=",1749999980]],'
    b'"wait_for":1200,"scale":1.25,"model":"gpt-5.4","window":8000,'
    b'"window_until":1750003600.0,"unedited_until":1750000900.0,"counted":3750,'
    b'"received":5000,"planned":3000,"hinted":1'
    b"}"
)


def test_the_sample_sets_every_field():
    """A field that is added to the working state fails here until the format has a place for it."""
    for sample, blank in [(STATE, State()), (ACCOUNT, Account())]:
        for field in msgspec.structs.fields(sample):
            assert getattr(sample, field.name) != getattr(blank, field.name), field.name


def test_the_key_of_an_answer():
    assert format2.answer_key(b"root", b"likeness").hex() == "847dbce89a9b6e894bae2177435ffc9d"


def test_the_key_of_a_stored_id():
    assert format2.stored_id_key(b"secret", "acme", "resp_1").hex() == "abf4b65d04955e0c09540ea60d3dbf91"


def test_a_detour():
    assert msgspec.msgpack.encode(format2.Detour("resp_1", (b"{}",))) == b"\x92\xa6resp_1\x91\xc4\x02{}"


def test_a_course_and_a_side_call():
    spent = format2.Spent(prompt=900, cached=600, written=200, output=40, cost=0.25)
    refused = format2.Post(failure=format2.Failure("refused", 400, "No."), remedy="markers")
    recalled = format2.Post(spent, lookups=(format2.Lookup("context_read", "{}", 70, "ok"),))
    course = format2.Course((refused, recalled), format2.Miss("expired", idle=400, lifetime=300, is_counted=True))
    stored_spent = '"spent":{"prompt":900,"cached":600,"written":200,"output":40,"cost":0.25}'
    stored = (
        '{"posts":[{"failure":{"kind":"refused","status":400,"message":"No."},"remedy":"markers"},'
        f'{{{stored_spent},"lookups":[{{"tool":"context_read","arguments":"{{}}","tokens":70,"outcome":"ok"}}]}}],'
        '"miss":{"cause":"expired","idle":400,"lifetime":300,"is_counted":true}}'
    )
    assert request_events.pack(course) == stored
    side_calls = f'{{"purpose":"ask","model":"m",{stored_spent}}}\n'
    assert request_events.unpack(stored, side_calls) == (course, (format2.SideCall("ask", "m", spent),))


def test_a_state():
    assert conversion.pack_state(STATE) == STORED_STATE
    assert conversion.unpack_state(STORED_STATE, VIEW) == STATE


def test_a_sessions_key_and_its_lot():
    key = format2.session_key(b"secret", b"scope", "s1")
    assert key == "88219eaca97bea8cddefcfd7bb1fa066"
    assert format2.lot(b"secret", key.encode()) == 0.2922540401678724


def test_the_keys_that_tell_look_alikes_apart():
    assert format2.system_text_key("Be brief.").hex() == "fecef222d7732bb717f79edfbfe00570"
    assert format2.persona(b"root", b"text", None).hex() == "46c3160c008cabba"
    assert format2.persona(b"root", b"text", "session").hex() == "46c3160c008cabba293378c1c187f015"
    assert format2.own_root(b"root", b"preamble", b"persona").hex() == "726f6f744926ed6ddeb7234f3e5fdd66"


def test_the_place_and_the_ending_of_a_window():
    place = format2.Place(root=b"r", pinned=2, skipped=6, last_pinned=b"p", last_skipped=b"s")
    assert msgspec.msgpack.encode(place) == b"\x95\xc4\x01r\x02\x06\xc4\x01p\xc4\x01s"
    assert format2.ending(b"root", [b"one", b"two"]).hex() == "3471878d7f2a3111"


def test_mended_names_and_their_salts():
    stored = ["ann", "Zoë", "ZoÃ«", "語", "Ã«" * 100 + "~1f"]
    assert list(map(format2.mended_name, stored)) == ["ann", "Zoë", "Zoë", "語", stored[-1]]
    assert list(map(format2.name_salt, stored)) == ["ann", "Zoë", "ZoÃ«\0", "語", stored[-1]]
