"""Words that look alike stay apart, and two spellings of the same words meet."""

import random
import unicodedata

import pytest

from tests.memory.scenes import brief, fact, search, states, store, tell
from tierwise.memory import forgetting
from tierwise.recall.keywords import Keywords
from tierwise_core.common import folding
from tierwise_core.memory import evidence, wiki
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Owner, Source, folded
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.markdown.wiki_files import wiki_files
from tierwise_core.memory.operator_ledger import entered
from tierwise_core.memory.phrases import Phrases
from tierwise_core.memory.screening import Forgotten
from tierwise_core.memory.scrubbing import Redactor

ANN = Owner("acme", "user", "ann")
SEARCHABLE = [
    ("सीता", "सुता"),
    ("कमल", "कमला"),
    ("மாலா", "மீலா"),
    ("ข้าว", "ข่าว"),
    ("عَلِمَ", "عَلَم"),
    ("ガトウ", "カトウ"),
    ("+7", "-7"),
    ("7", "-7"),
    ("F", "F#"),
    ("C", "C++"),
    ("C#", "C++"),
    ("¥300", "₹300"),
    ("2.5", "25"),
    ("<7", ">7"),
    ("7", "7%"),
    ("🍎", "🍐"),
]
DIFFERENT = [*SEARCHABLE, ("2.5", "2,5"), (".5", "5"), ("B+", "B-"), ("10²", "102"), ("René", "Rene"), ("🇩🇪", "🇪🇸")]
BOTH_WAYS = [*DIFFERENT, *(pair[::-1] for pair in DIFFERENT)]
SAME = [
    ("Straße", "STRASSE"),
    ("İzmir", "izmir"),
    ("José", "Jose\u0301"),
    ("ガトウ", "ｶﾞﾄｳ"),
    ("C++", "\uff23\uff0b\uff0b"),
    ("O'Neill", "O\u2019Neill"),
    ("-7", "\u22127"),
    ("❤", "❤\ufe0f"),
    ("Lisbon", "Lis\xadbon"),
]
PUNCTUATED = [("Lisbon", "“Lisbon.”"), ("7%", "7 %!"), ("<7", "< 7"), ("GPT-5", "GPT 5"), ("2.5", "(2.5).")]


def sentence(value):
    return f"The oven mode is {value} now."


def fact_of(value, subject="oven"):
    return entered(ANN, subject, "mode", value, 0, None)


def origin(said, value, quote=None):
    given = fact("oven", "mode", value, quote or said)
    return evidence.claim(ANN, given, [Said(said, "user", Source(), 0)], "", []).origin


def is_barred(forgotten, text):
    stone = Forgotten(b"key").tombstone(fact_of(forgotten))
    return Forgotten(b"key", [stone]).is_in(text)


def ranked(texts, query):
    index = Keywords()
    index.add([*texts, "One more.", "And another.", "A third."])
    scores = index.scores(query)
    return [scores.get(number, 0) for number in range(len(texts))]


@pytest.mark.parametrize(("one", "other"), BOTH_WAYS)
def test_different_words_stay_apart(one, other):
    assert folded(one) != folded(other)
    assert origin(sentence(one), one) == "user"
    assert origin(sentence(one), other) == "assistant"
    assert is_barred(one, sentence(one)) and not is_barred(one, sentence(other))
    redactor = Redactor([fact_of(one)])
    assert redactor.untold(f"Oven: {one}, not {other}.", []) == f"Oven: [forgotten], not {other}."


@pytest.mark.parametrize(("one", "other"), SAME + PUNCTUATED)
def test_spellings_of_the_same_words_meet(one, other):
    assert folded(one) == folded(other)
    assert origin(sentence(other), one) == "user"
    assert is_barred(one, sentence(other)) and is_barred(other, sentence(one))


@pytest.mark.parametrize(("one", "other"), SAME)
def test_any_spelling_is_quoted_scrubbed_and_found(one, other):
    assert evidence.locate(sentence(one), [Said(sentence(other), "user", Source(), 0)])[1] == sentence(other)
    assert Redactor([fact_of(one)]).untold(f"ㅋㅠ ﬁne: {sentence(other)}", []) == f"ㅋㅠ ﬁne: {sentence('[forgotten]')}"
    if one != "Straße":  # SQLite folds case letter by letter
        assert ranked([sentence(other)], one)[0] > 0


@pytest.mark.parametrize(("one", "other"), SEARCHABLE)
def test_search_puts_the_very_word_first(one, other):
    for wanted, unwanted in ((one, other), (other, one)):
        first, second = ranked([sentence(wanted), sentence(unwanted)], wanted)
        assert first > second


@pytest.mark.parametrize(
    ("said", "quote", "value"),
    [
        ("The oven mode is C++", "The oven mode is C", "C"),
        ("The oven mode is 2.5", "The oven mode is 2", "2"),
        ("-7 is the oven mode", "7 is the oven mode", "7"),
        ("The oven mode is plain old C++", None, "plain old C"),
    ],
)
def test_a_sign_is_not_lost_at_the_edge_of_a_quote_or_among_other_words(said, quote, value):
    assert origin(said, value, quote) == "assistant"


@pytest.mark.parametrize(("name", "text"), [("민수", "oven 민수는"), ("Иван", "oven Ивану"), ("سارة", "oven لسارة")])
def test_a_name_is_scrubbed_although_an_ending_or_a_particle_is_joined_to_it(name, text):
    assert name not in Redactor([fact_of(name)]).untold(text, [])


@pytest.mark.parametrize("text", ["oven\n> 12 Elm Street", "<td>12 Elm Street</td> oven", "oven -> 12 Elm Street"])
def test_markup_is_no_sign(text):
    assert is_barred("12 Elm Street", text)
    assert "Elm" not in Redactor([fact_of("12 Elm Street")]).untold(text, [])


@pytest.mark.parametrize("seed", range(20))
def test_a_word_is_cut_out_exactly_whatever_stands_around_it(seed):
    rng = random.Random(seed)
    pieces = [*"aİßﬁ½²ㅋㅠ각ｶﾞำ้ीम👩💻🏽❤\ufe0f\u200d\u200b\xad\u0301\u0307\u1100\u1161\ud83d\r\n +-.5"]
    for _ in range(50):
        before, after = ("".join(rng.choices(pieces, k=12)) for _ in range(2))
        assert Phrases(["zoë"]).replaced(f"{before} ZOE\u0308 {after}", "X") == f"{before} X {after}"
        visible = before.replace("\xad", "").replace("\u200d", "").replace("\ufe0f", "")
        assert folding.words(unicodedata.normalize("NFD", visible)) == folding.words(visible)


def test_each_subject_has_a_wiki_file_of_its_own():
    ledger = Ledger([], 0, 1, Forgotten(b"key"))
    subjects = {subject for pair in DIFFERENT for subject in pair} | {"1/2", "1:2"}
    for subject in subjects:
        ledger.propose(fact_of("on", subject))
    names = wiki_files(wiki.pages(ledger.facts, 1))
    assert len(names) == len(subjects) + 1
    assert not set("".join(names)) & set("/:<>%#+")


@pytest.mark.store
def test_a_fact_in_hindi_is_kept_replaced_found_and_forgotten(proxy):
    first, second = (fact("दुकान", "मालिक", name, f"दुकान की मालिक {name} है।") for name in ("सीता", "सुता"))
    assert tell(proxy, first).startswith("Remembered")
    proxy.clock.advance(hours=1)
    assert tell(proxy, second).startswith("Remembered")
    assert "सुता" in brief(proxy) and "सीता" not in brief(proxy)

    with store(proxy) as opened:
        forgetting.forget(opened.database, [1])
    assert states(proxy) == {"सुता": "active"}
    assert second["quote"] in search(proxy, "सुता")
    assert "forgotten on request" in tell(proxy, first)
