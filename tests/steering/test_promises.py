"""Always valid and append-only, over generated conversations that mix commands, chosen ranges, notes and restarts."""

import random
from dataclasses import replace

import pytest

from tests.recall.scenes import tool_names
from tests.steering.scenes import BUDGET, PROVIDERS, assert_no_command_in, command, seen
from tests.support import CLIENT_HEADER, assert_append_only, rewrites, tool
from tests.support.generated import Improviser


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", PROVIDERS)
def test_the_promises_hold(start_proxy, provider, summariser, http, tmp_path, name, seed):
    api, model, provider.flavour = PROVIDERS[name]
    rng, notes, logged = random.Random(f"{name} {seed}"), tmp_path / "AGENTS.md", []
    notes.write_text(rule := "Rule at the start.")
    proxy = start_proxy(budget=BUDGET, self_manage=True, notes_file=notes)
    agent = proxy.agent(api=api, model=model, stream=seed % 2 == 1)
    play = Improviser(agent, rng.random(), alternates=True)
    play.eagerness = rng.choice([0.3, 0.7])

    def improvise(request):
        if CLIENT_HEADER not in request.headers:
            return summariser(request)
        answer = play.answer()
        if "log_note" not in tool_names(request) or "tool_choice" in request.body or rng.random() < 0.7:
            return answer
        if rng.random() < 0.3:
            logged.append(f"Discovery {len(logged)}.")
            ours = tool("log_note", note=logged[-1])
        else:
            first = max(1, len(agent.history) - rng.randrange(rng.choice([8, 60])))
            ours = tool("summarize_context", id=f"m{first}-m{first + rng.randrange(12)}", summary="All went well.")
        return replace(answer, calls=[ours, *(answer.calls if rng.random() < 0.4 else [])])

    provider.improvise, runs = improvise, [[]]  # a command that shrinks the history starts a new run
    for number in range(60):
        if rng.random() < 0.1:
            rule = f"Rule {number}."
            notes.write_text(rng.choice([rule, f"{notes.read_text()}\n{rule}"]))
        if number and rng.random() < 0.04:
            url = f"{proxy.url}/_tierwise/conversations/{agent.exchanges[-1].conversation}"
            http.post(f"{url}/{rng.choice(['summarize', 'compact'])}").raise_for_status()
        is_long = number and agent.exchanges[-1].tokens("received") > 2000  # or a command is the app's own
        while is_long and not agent.open_calls and rng.random() < 0.2:
            if "replaced" in command(agent, rng.choice(["/summarize", "/compact now", "/context"])):
                runs.append([])
        if agent.open_calls:
            agent.add_results(*(play.result() for _ in agent.open_calls))
        else:
            agent.history.append({"role": "user", "content": play.request()})
        runs[-1].append(exchange := agent.send())
        proxy.settle()  # so that the seed alone decides when a summary is adopted
        assert [text for text in (rule, *logged[:-1]) if text not in seen(exchange)] == []
        if rng.random() < 0.03:
            proxy.restart()

    assert "asked" in {exchange.reason for exchange in rewrites(agent.exchanges)}
    assert [request.refusal for request in provider.requests + provider.side_calls if request.refusal] == []
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_no_command_in(provider.requests + provider.side_calls)
    for run in runs:
        assert_append_only(run)
