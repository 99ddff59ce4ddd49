"""Files of cases, as people write and save them."""

import json
import tomllib
from pathlib import Path

import pytest

from tierwise.commands.evaluation.case_files import CaseError, read
from tierwise.commands.evaluation.cases import mentions

EXAMPLE = Path(__file__).parents[2] / "config/cases.example.toml"
TEXT = EXAMPLE.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_and_line_ends_change_nothing(tmp_path, encoding):
    (path := tmp_path / "cases.toml").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert read(path) == read(EXAMPLE)


def test_json_has_the_same_structure(tmp_path):
    (path := tmp_path / "cases.json").write_text(json.dumps(tomllib.loads(TEXT)))
    assert read(path) == read(EXAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "new address"', "name = new address", "not valid TOML: Invalid value (at line 25, column 8)"),
        ('assistant = "It was delivered."', "", "case 1 ('refund limit'), turn 2, assistant: is missing"),
        ("reject =", "rejects =", "case 2 ('new address'), rejects: no such field; there are name, system, turn"),
        ("result =", "output =", "turn 2, output: no such field; there are user, tool"),
        ('tool = "get_order"', "", "case 1 ('refund limit'), turn 2: a call needs both tool and result"),
        ('["450"]', "[450]", "case 1 ('refund limit'), expect 1: should be text in quotes"),
        ('["450"]', "[]", "expect: should not be empty"),
        ('["450"]', '[" "]', "expect 1: should not be blank"),
        ('["450"]', '"45"', "case 1 ('refund limit'): '45' is in none of the turns; set evidence"),
        ('["450"]', '"1182"', "the probe itself holds all the evidence"),
        (TEXT, "", "case: is missing"),
        (TEXT, "[case]\nname = 'a'", "case: should be a list; in TOML, write [[case]]"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_place(tmp_path, old, new, message):
    (path := tmp_path / "cases.toml").write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(CaseError) as raised:
        read(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"case": [\n}', "line 2 column 1"), ('{"case": [], "case": []}', "'case' twice"), ("[]", "the file: should be")],
)
def test_so_does_one_in_json(tmp_path, text, message):
    (path := tmp_path / "cases.json").write_text(text)
    with pytest.raises(CaseError, match=message):
        read(path)


def test_phrases_match_whole_words_and_numbers_in_any_case_and_spacing():
    assert all(mentions(text, "450") for text in ("It is 450.", "**450** EUR", "€450.00", "450, I think", "是450元"))
    assert not any(mentions(text, "450") for text in ("4500", "1450", "450.5", "1,450", "450,000", "0.450"))
    assert mentions("to MILL\n lane!", "Mill Lane")
    assert not mentions("Mill Lanes", "Mill Lane")
