"""Memory as Markdown: out, edited by hand, and in again."""

import re

import pytest

from tests.commands.memory_scenes import ANN, Operator


@pytest.fixture
def memory(tmp_path):
    memory = Operator(tmp_path / "data")
    memory.hand_over()
    return memory


@pytest.fixture
def other(tmp_path):
    return Operator(tmp_path / "other")


def test_a_round_trip_loses_nothing_and_a_second_import_adds_nothing(memory, other):
    memory("correct", "f2", "Marco Díaz")
    memory("add", "tenant: <b>#", "path", r"C:\*x* --> [a](http://b) &#10; _y_ 東京", "--until", "2999-01-01")
    memory("add", "Office", "city", "Oslo", "--user", " b,ob\n", "--project", "web")
    memory("share", "f1", "--with", "tenant")
    text = memory("export")
    assert "<b>" not in text
    other("import", "-", typed=text)
    assert other.records("history", "Acme renewal") == memory.records("history", "Acme renewal")
    for each in (memory, other):
        assert "0 added, 0 changed, 5 already known" in each("import", "-", typed=text)
        assert each("export") == text


@pytest.mark.sqlite
def test_facts_join_another_archive_under_new_ids_and_follow_later_exports(memory, other):
    other("add", "Acme renewal", "owner", "Zoe", "--since", "2023-01-01", "--tenant", "new", "--user", "ann")
    other("import", "-", "--tenant", "new", typed=memory("export"))
    assert other.values() == ["Marco"]
    assert "closed by f3" in other("history", "f2")
    memory("correct", "f2", "--retire")
    other("import", "-", "--tenant", "new", typed=memory("export"))
    assert other.values() == ["Priya"]


@pytest.mark.parametrize(
    ("old", "new", "current"),
    [
        ("- owner: Marco", "- owner: Marco Díaz", ["Marco Díaz"]),
        ("- since: 2024-03-01", "- since: 2024-03-01\n  - until: 2024-04-01", []),
        ("2024-03-01\n  - state: active", "2024-03-01\n  - state: retired", ["Priya"]),
        ("- owner: Priya", "* **Value**: €40k\n\n- owner: Priya", ["Marco", "€40k"]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_edit_by_hand_is_taken_once(memory, tmp_path, old, new, current, encoding):
    file = tmp_path / "memory.md"
    file.write_text(memory("export").replace(old, new), encoding, newline="\r\n")
    memory("import", file, "--dry-run")
    assert memory.values() == ["Marco"]
    memory("import", file)
    assert memory.values() == current
    assert "0 added, 0 changed" in memory("import", file)


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ("Oslo is nice", "expected a heading"),
        ("  - since: 01/02/2024", "not a date"),
        ("  - colour: red", "under a fact go"),
        ("- since: 2024-01-01", "indent"),
        ("- password: hunter2", "secret"),
        ("  <!-- versions [{}] -->", "damaged"),
        ("<!-- open", "never closed"),
    ],
)
def test_a_bad_file_names_its_line_and_imports_nothing(memory, bad, complaint):
    said = memory("import", "-", typed=f"## Office\n- floor: 3\n- city: Oslo\n{bad}\n", status=1)
    assert "line 4: " in said
    assert complaint in said
    assert memory.values() == ["Marco"]


def test_an_old_edited_file_undoes_no_later_edit(memory):
    text = memory("export").replace("2024-03-01\n  - state: active", "2024-03-01\n  - state: retired")
    memory("import", "-", typed=text.replace(" ", "\xa0"))
    assert memory.values() == ["Priya"]
    memory("undo", memory.records("history", "f2")[-1]["edit"])
    memory("import", "-", typed=text)
    assert memory.values() == ["Marco"]


def test_an_old_export_does_not_bring_back_what_was_forgotten(memory):
    text = memory("export")
    memory("forget", "f2", "--yes")
    assert "1 left out as forgotten" in memory("import", "-", typed=text)
    assert "Marco" not in memory("export")


def test_the_wiki_has_a_linked_page_for_each_subject_and_stays_in_its_folder(memory, tmp_path):
    subjects = ["Marco", "../../up", "index", "CON", "C++", "C#", "東" * 80, "???"]
    for subject in subjects:
        memory("add", subject, "note", "<script>", *ANN)
    memory("export", "--wiki", tmp_path / "wiki")
    pages = {path.name: path.read_text() for path in (tmp_path / "wiki").iterdir()}
    assert len(pages) == len(subjects) + 2
    assert all(re.fullmatch(r"[\w-]+\.md", name) and "<script>" not in text for name, text in pages.items())
    assert "[Marco](marco.md)" in pages["acme-renewal.md"]
    assert "[Acme renewal](acme-renewal.md)" in pages["marco.md"]
    assert "not empty" in memory("export", "--wiki", tmp_path / "wiki", status=1)
