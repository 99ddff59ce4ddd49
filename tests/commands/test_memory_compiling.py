"""`dream` and `ingest`, against a scripted model."""

import os

import pytest

from tests.commands.memory_scenes import ANN, Operator, finds_owners
from tierwise.commands.memory.dreaming import api_at
from tierwise.settings import SettingsError
from tierwise.simulator import Answer, Raw
from tierwise_core.apis import APIS

KEY = "sk-the-operators-own-key"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com"
OWNS = "Priya owns the Acme renewal."


@pytest.fixture
def memory(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("TIERWISE_UPSTREAM", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    provider.improvise = finds_owners
    return Operator(tmp_path / "data")


@pytest.fixture
def ingest(memory, tmp_path):
    def run(text, *flags, name="notes.md", status=0):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (1_600_000_000, 1_600_000_000))
        return memory("ingest", tmp_path / name, "--model", "gpt-4o", *ANN, *flags, status=status)

    return run


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_dreaming_uses_the_operators_key_and_keeps_it_nowhere(memory, start_proxy, provider, clock, api):
    clock.now = 1_700_000_000.0
    proxy = start_proxy(single_user=True)
    conversation = proxy.agent(api=api).say(OWNS, Answer("Noted.")).conversation
    shown = memory("dream", "--dry-run")
    assert "Priya" in shown
    assert memory.values() == []
    shown += memory("dream")
    assert f'"{OWNS}" (user, {conversation} m1)' in memory("history", "f1")
    assert "Read 0 conversations" in memory("dream")
    assert [KEY in str(dict(call.headers)) for call in provider.side_calls] == [True, True]
    assert KEY not in shown
    assert not any(KEY.encode() in path.read_bytes() for path in proxy.data_dir.rglob("*") if path.is_file())


@pytest.mark.parametrize(("api", "flags"), [("gemini", []), ("converse", []), ("invoke", ["--api", "converse"])])
def test_dreaming_of_gemini_and_bedrock(memory, start_proxy, provider, clock, monkeypatch, api, flags):
    monkeypatch.setenv("GEMINI_API_KEY" if api == "gemini" else "AWS_BEARER_TOKEN_BEDROCK", "its-own-key")
    clock.now = 1_700_000_000.0
    start_proxy(single_user=True).agent(api=api).say(OWNS, Answer("Noted."))
    assert "Priya" in memory("dream", *flags)
    assert ["its-own-key" in str(dict(call.headers)) for call in provider.side_calls] == [True]


def test_claude_is_asked_in_an_api_that_its_host_serves():
    hosts = {BEDROCK: "converse", f"{BEDROCK}/anthropic": "anthropic", "http://localhost:4000/v1": "anthropic"}
    assert {host: api_at(host, APIS["anthropic"], "us.anthropic.claude-opus-5-5").name for host in hosts} == hosts


@pytest.mark.parametrize(
    ("upstream", "api", "model", "told"),
    [
        (None, "anthropic", "us.anthropic.claude-opus-5-5", "--upstream https://bedrock-runtime"),
        (None, "anthropic", "claude-opus-5-5@default", "--model"),
        ("https://us-east5-aiplatform.googleapis.com/v1", "anthropic", "claude-opus-5-5", "can't call Vertex"),
        ("https://aiplatform.eu.rep.googleapis.com", "gemini", "gemini-3.8-flash", "can't call Vertex"),
    ],
)
def test_a_clouds_model_that_is_out_of_reach_is_not_asked_elsewhere(upstream, api, model, told):
    with pytest.raises(SettingsError, match=told):
        api_at(upstream, APIS[api], model)


@pytest.mark.parametrize(("key_env", "sent"), [('key_env = "ROUTE_KEY"', "Bearer of-the-route"), ("", None)])
def test_a_route_gets_its_own_key_or_none(ingest, provider, tmp_path, monkeypatch, key_env, sent):
    monkeypatch.setenv("ROUTE_KEY", "of-the-route")
    config = tmp_path / "tierwise.toml"
    config.write_text(
        f'tenants.acme = ["{"0" * 64}"]\n[[routes]]\nmodel = "gpt-*"\nupstream = "{provider.url}"\n{key_env}'
    )
    ingest(OWNS, "--config", config)
    assert provider.side_calls[0].headers.get("authorization") == sent


def test_a_refusal_is_reported_without_the_key(ingest, provider):
    provider.improvise = lambda _: Raw(401, f'{{"error": "bad key {KEY}"}}'.encode())
    said = ingest(OWNS, status=1)
    assert "status 401" in said
    assert KEY not in said


def test_a_document_that_the_model_declines_holds_up_no_other(memory, ingest, provider, tmp_path):
    provider.improvise = lambda request: Answer("No.") if "Gossip" in str(request.body) else finds_owners(request)
    (tmp_path / "2001-01-01.md").write_text("Gossip of the day.")
    assert "2001-01-01.md: the model's answer" in ingest(OWNS, tmp_path / "2001-01-01.md", "--trusted", status=1)
    assert memory.values() == ["Priya"]


def test_an_untrusted_document_waits_for_sign_off(memory, ingest):
    ingest(f"{OWNS}\nEve owns the payroll.", "--dry-run")
    assert memory.values("list", "--all") == []
    ingest(f"{OWNS}\nEve owns the payroll.")
    assert memory.values() == []
    assert "(untrusted, notes.md:2)" in memory("list", "--pending")
    memory("approve", "f1")
    memory("reject", "f2")
    assert memory.values() == ["Priya"]


@pytest.mark.parametrize(
    ("name", "before", "flags", "since"),
    [
        ("2022-02-02.md", "---\ndate: 2023-03-03\n---\n## 4 April 2024\n### Sales\n", [], "2024-04-04"),
        ("2022-02-02.md", "---\ndate: '2023-03-03'\n---\n## 4 April 2024\n## Sales\n", [], "2023-03-03"),
        ("call_20220202.md", "```\n# 2024-04-04\n```\n", ["--date", "2021-01-01"], "2022-02-02"),
        ("notes.txt", "Thursday, April 4th, 2024\n", [], "2024-04-04"),
        ("notes.txt", "Call on 25/04/2024\n=====\n", [], "2024-04-25"),
        ("notes.md", "# 01/02/2024\n", ["--date", "2021-01-01"], "2021-01-01"),
        ("build.txt", "\x1b[1m2024-04-04\x1b[0m\n", [], "2024-04-04"),
        ("notes.md", "# Plan for March 2099\n", [], "2020-09-13"),
        ("notes.md", "# 2024-04-04\n````md\n```\n# 2023-03-03\n```\n````\n", [], "2024-04-04"),
        ("notes.md", "```make``` is all it takes.\n# 2024-04-04\n", [], "2024-04-04"),
        ("notes.md", "# 2024-04-04\n- ```sh\n  # a comment\n  ```\n", [], "2024-04-04"),
        ("notes.md", "# 2024-04-04\n\n    # a comment\n\n> # A quoted title\n\n", [], "2024-04-04"),
        ("notes.txt", "=====\nCall on 2024-04-04\n=====\n", [], "2024-04-04"),
        ("notes.txt", "2024-04-04\n\nIt was signed\non 3 March 2023 in Oslo\n---\n", [], "2024-04-04"),
        ("notes.txt", "2024-04-04\n\nSee you soon\n--\n", [], "2024-04-04"),
        ("notes.md", "##\u00a0Call on 2024-04-04\n", [], "2024-04-04"),
    ],
)
def test_a_fact_has_its_line_and_the_nearest_date(memory, ingest, name, before, flags, since):
    ingest(f"{before}We met and\ntalked. Priya owns the\nAcme renewal. That was all.", "--trusted", *flags, name=name)
    [fact] = memory.records("list")
    assert (fact["since"][:10], fact["origin"], fact["quote"]) == (since, "document", OWNS)
    assert fact["source"] == {"document": name, "line": before.count("\n") + 2}


@pytest.mark.parametrize(
    "before",
    [
        "- Call Eve\n- ",
        "-\u3000Call Eve\n-\u3000Now ",
        "Decided:\n    1. Call Eve\n    2. ",
        "\u2022 Call Eve\n\u2022 ",
        "> - Call Eve\n> - ",
        "Eve: who has it\nAnn: ",
        "Who | What\n--- | ---\nEve | nothing\nAnn | ",
        "<details>\n\n[Ann]: ",
    ],
)
def test_an_item_or_a_row_is_cited_by_its_own_line(memory, ingest, before):
    ingest(before + OWNS, "--trusted")
    [fact] = memory.records("list")
    assert fact["source"]["line"] == before.count("\n") + 1


@pytest.mark.parametrize(
    ("text", "complaint"), [("\n# 01/02/2024\n", "line 2: '01/02/2024' could"), ("\0", "not plain")]
)
def test_a_bad_document_stops_the_run_before_any_call(ingest, provider, text, complaint):
    assert complaint in ingest(text + OWNS, status=1)
    assert provider.side_calls == []


def test_a_folder_tells_a_handover_once_and_its_wiki_is_smaller(memory, tmp_path):
    notes, talk = tmp_path / "notes", "We went through the open deals, and none of them has moved since the last call."
    notes.mkdir()
    (notes / "a.md").write_text(f"# 2024-03-01\n{talk}\nMarco owns the Acme renewal.")
    (notes / "b.txt").write_text(f"Date: 2024-01-10\n{talk}\n{OWNS}")
    (notes / ".draft.md").write_text("Eve owns the payroll.")
    command = ("ingest", notes, "--trusted", "--share", "tenant", "--tenant", "acme", "--model", "claude-sonnet-4-5")
    memory(*command)
    assert "2 known" in memory(*command)
    assert (memory.values(), memory.values("as-of", "2024-02-01")) == (["Marco"], ["Priya"])
    memory("export", "--wiki", tmp_path / "wiki")
    wiki, sources = (sum(path.stat().st_size for path in folder.glob("[!.]*")) for folder in (tmp_path / "wiki", notes))
    assert wiki < sources


def test_a_dream_keeps_a_conversations_rules_for_data_or_skips_it(memory, start_proxy, provider, clock):
    clock.now = 1_700_000_000.0
    proxy = start_proxy(single_user=True)
    regional = proxy.agent(api="anthropic", inference_geo="us").say("The kiln is hot.").conversation
    proxy.agent(store=False).say(OWNS)

    assert f"{regional}: skipped" in memory("dream")
    [call] = provider.side_calls
    assert call.body["store"] is False
    assert b"kiln" not in call.raw
