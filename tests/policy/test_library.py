"""An app's own sessions, labels and budgets."""

import pytest

from tests.support.archive import Archive
from tierwise import Engine, Policy, Request, Settings


def asking(text, **options):
    return Request("chat", {"model": "gpt-5.4", "messages": [{"role": "user", "content": text}]}, **options)


async def test_a_session_keeps_its_side_under_any_policy(tmp_path, store_url):
    async with Engine(Settings(data_dir=tmp_path, holdout=1)) as engine:
        first = await engine.prepare(asking("Fix the totals.", session="s1"), Policy(label="billing"))
    async with Engine(Settings(data_dir=tmp_path)) as engine:
        second = await engine.prepare(asking("Now the tax.", session="s1"))
        other = await engine.prepare(asking("Now the ledger.", session="s2"))

    assert [first.action, second.action, other.action] == ["holdout", "holdout", "forwarded"]
    assert Archive(tmp_path, store_url).sql("SELECT label FROM requests WHERE label IS NOT NULL") == [("billing",)]


def test_a_bad_label_or_session_is_named():
    with pytest.raises(ValueError, match="label"):
        Policy(label="two\nlines")
    with pytest.raises(ValueError, match="session"):
        asking("Hi", session=17)
