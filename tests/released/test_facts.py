"""Facts and forgotten facts, as each format stores them."""

import pytest

from tests.support.archive import Archive
from tierwise.archive.tables import conversion
from tierwise_core.common import folding, format1
from tierwise_core.memory.facts import Fact, Owner, Source
from tierwise_core.memory.markdown import versions
from tierwise_core.memory.screening import Forgotten

ANN = Owner("acme", "user", "ann", "web")
# As the first release stored them, with the secret "key" and the quote "For SUBJECT, note VALUE."
FORGOTTEN_IN_FORMAT_1 = {
    ("Cedar project", "रीमा"): (
        "949202c40c2dbcfcbda0c9df6aa4bb88099202c40c85ad68f8ffc1c479d4ec81a29206c40c7947b4d0a274560025c5ef83c400"
    ),
    ("kiln", "+5"): (
        "949201c40ceae11dc2aca773bcbb8600ec9201c40cab20d8bbe394c193b6182ca49204c40cb0e7132b27fafb9b89ea20bec400"
    ),
    ("The C++ team", "C#"): (
        "949202c40c11e761638e68316b2cacaf469201c40c3ce40a0edc208379991d07679206c40cae3d7c36a1739f33aa94ae2ec400"
    ),
    ("rent", "¥900"): (
        "949201c40cb62b7c53472c19998d9074d09201c40ce493829ab411fde5fe8c34339204c40c884074f704dad106c04315a5c400"
    ),
    ("dose", "1.5%"): (
        "949201c40cc78a5fac53d822175f1a4fac9202c40cb51f2ddb8532ed58bb15a4fd9205c40c4e8c1e1603c7b1239af7065ec400"
    ),
    ("客先", "ガトウ"): (
        "949202c40c37744c43f9d2a176056031329203c40c8643db79fc2335637caba25b9207c40cb0b6e5b9275f0cd68a24607ec400"
    ),
    ("ร้าน", "ข้าว"): (
        "949204c40cd1bfeb42c50482cf9c3f65829204c40ce8ff556e3ccc9c29305255b0920ac40c8b42d97d08be6c065a0b0c21c400"
    ),
    ("mood", "🙂"): (
        "949201c40cc9cc412c31e27066424ff0b59200c40c5d5d139563c95b5967b9bd9a9203c40c98e4b3f9292e5b0c12e83203c400"
    ),
}


@pytest.mark.parametrize(("subject", "value"), FORGOTTEN_IN_FORMAT_1)
def test_what_format_1_forgot_with_signs_or_marks_stays_forgotten(subject, value):
    old = conversion.unpack_tombstone(bytes.fromhex(FORGOTTEN_IN_FORMAT_1[subject, value]))
    new = Forgotten(b"key").tombstone(Fact(ANN, "Globex", "office", "Lisbon", "It is Lisbon.", "user", Source(), 0))
    forgotten = Forgotten(b"key", [old, new])

    assert forgotten.is_in(f"Again: For {subject}, note {value}.")
    if format1.words(value):
        assert forgotten.is_in(f"{value} is what {subject} has")
    assert forgotten.is_in("Globex is in Lisbon")
    assert not forgotten.is_in(f"{value} has nothing to do with it")


@pytest.mark.store
def test_the_migration_notes_whose_conversation_each_fact_quotes(proxy):
    speakers = proxy.archive.sql("SELECT DISTINCT value, speaker, speaker_project FROM facts")

    assert {("Priya", "ann", ""), ("Lisbon", "bob", ""), ("1 May", None, None)} <= set(speakers)


@pytest.mark.store
def test_the_migration_reopens_a_fact_that_a_look_alike_has_closed(released, store_url):
    for subject, value in [("सीता", "Priya"), ("सुता", "Daniel")]:
        Archive(released.data_dir, store_url).sql("UPDATE facts SET subject = ? WHERE value = ?", subject, value)

    assert {"Priya", "Daniel"} <= {fact["value"] for fact in released.records("memory", "list", "--json")}


def test_the_words_that_format_2_hashes():
    text = (
        "C++17, C#. B- GPT-5 -$5 (\u22125) 5 % >= 1.5 a->b 1,5 10:30 .env It\u2019s 度-5 ｶﾞ ข้าว सीता 👍🏽❤\ufe0f 10² İß"
    )
    expected = "c++ 17 c# b- gpt 5 -$ 5 -5 5% >=1.5 a -> b 1,5 10 : 30 .env it s 度 -5 ガ ข้ า ว सीता 👍🏽 ❤ 10² iss"

    assert folding.words(text) == expected.split()


def test_a_fact_that_format_2_forgot():
    stored = bytes.fromhex(
        "959201c40ceae11dc2aca773bcbb8600ec9201c40ca2f82904fb52572222d85c7d9203c40c2f35020266944bbdb9dcb826c40002"
    )
    tombstone = Forgotten(b"key").tombstone(Fact(ANN, "The kiln", "mode", "C++", "It is C++.", "user", Source(), 0))

    assert conversion.pack_tombstone(tombstone) == stored
    assert conversion.unpack_tombstone(stored) == tombstone


def test_what_format_2_adds_to_an_exported_fact():
    said = "kiln", "mode", "C++", "It is C++.", "user", Source(), 0.0
    fact = Fact(ANN.widened("tenant"), *said, number=9, version=9, edit=9, speaker=ANN, corrects=3, ends=4)
    comment = versions.comment([fact])

    assert comment.endswith('"speaker":["ann","web"],"corrects":3,"ends":4}] -->')
    assert versions.read(comment) == [fact]
