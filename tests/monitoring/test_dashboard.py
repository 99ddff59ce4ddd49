"""The dashboard's queries, on a real Prometheus that scrapes three real proxies under the demo's traffic."""

import contextlib
import json
import math
import re
import runpy
import time
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.monitoring.programs import ROOT, program, run
from tests.monitoring.prometheus import scraping
from tests.monitoring.scenes import SUBSCRIPTION, add_sessions, stumble
from tests.support import Agent, eventually
from tests.support.archive import Archive
from tierwise.commands.caller import CallError, Conversation
from tierwise.commands.demo import project
from tierwise.commands.demo.play import MODEL, play
from tierwise.commands.demo.stage import staged
from tierwise.common.intervals import FEWEST
from tierwise.simulator import Raw
from tierwise_core.apis import APIS

JSON = (ROOT / "grafana/dashboards/tierwise.json").read_text()
PANELS = {panel["title"]: panel for panel in json.loads(JSON)["panels"] if panel["type"] != "row"}


def filled(target, model=".*", window="10m"):
    """With Grafana's variables put in."""
    return re.sub(r"\$__(rate_interval|range)", window, target["expr"]).replace("$model", model)


def mishaps(stage, name):
    """A cache miss, an upstream error, a fail-open, a retry, a fall-back and a batch. The demo has none."""
    conversation = Conversation(APIS["chat"], MODEL, name, {})

    def say(text):
        conversation.say("user", text)
        conversation.history += stage.proxy.ask(conversation).answer

    say(f"{name}\n{project.source('tax')}")  # an opening of its own makes it a new conversation
    stage.clock.skip(2 * 3600)
    say("Are you still there?")
    stage.provider.script(Raw(529, b'{"error": {"message": "Overloaded"}}'))
    with pytest.raises(CallError, match="529"):
        stage.proxy.ask(conversation)
    with Archive(stage.data_dir).full():
        say("And now?")
    conversation.model = name  # the proxy learns a model's window from its first overflow, so each needs a new one
    say(project.source("quote"))
    stage.provider.window = stage.provider.requests[-1].usage.prompt - 100
    say("And that?")
    stage.provider.window = None
    stage.provider.script(Raw(400, b'{"error": {"message": "Declined."}}'))
    say("And the rest?")
    httpx.post(f"{stage.origin}/v1/batches", json={}, trust_env=False)


def teams(stage, name):
    """A labelled team that pays by the token, and one on a subscription."""
    with httpx.Client(trust_env=False) as http:
        for key in ("sk-test-key", SUBSCRIPTION):
            headers = {"x-tierwise-label": "search", "x-tierwise-budget": "2000"}
            agent = Agent(http, stage.origin, stage.provider, key=key, headers=headers, model=MODEL)
            agent.headers["x-demo-request-id"] = agent.name  # by which the provider finds its script
            stumble(agent, name)
            agent.work(12)


def counters(stage):
    """Its tokens and dollars, by kind."""
    found = Counter()
    for family in text_string_to_metric_families(httpx.get(f"{stage.origin}/metrics", trust_env=False).text):
        for sample in family.samples:
            if sample.name in ("tierwise_prompt_tokens_total", "tierwise_cost_dollars_total"):
                found[sample.labels["kind"]] += sample.value
    return found


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    program("prometheus")
    with contextlib.ExitStack() as stack:
        settings = [{}, {"holdout": 1e-9}, {"shadow": True}]  # no conversation that is played is held out
        first, second, shadow = stages = [stack.enter_context(staged(budget=12_000, **each)) for each in settings]
        add_sessions(second.data_dir, 2 * FEWEST)
        prometheus = stack.enter_context(scraping([s.origin for s in stages], tmp_path_factory.mktemp("prometheus")))
        totals = []
        for modules in (project.MODULES[:3], project.MODULES[3:6]):  # a rate needs a series to rise after it appears
            for stage, model in ((first, MODEL), (second, "gpt-5.4-mini"), (shadow, MODEL)):
                list(play(stage, modules, model))
            mishaps(first, f"mishaps-{modules[0]}")
            teams(first, modules[0])
            prometheus.await_scrape()
            totals.append([counters(stage) for stage in stages])
        eventually(lambda: prometheus.query("tierwise_holdout_units"))
        growths = [Counter(after) - Counter(before) for before, after in zip(*totals, strict=True)]
        rewriting = growths[0] + growths[1]
        yield SimpleNamespace(prometheus=prometheus, growth=rewriting + growths[2], rewriting=rewriting)


@pytest.mark.parametrize("title", PANELS)
def test_every_query_returns_data(watched, title):
    for target in PANELS[title]["targets"]:
        if target["instant"]:
            points = [series["value"] for series in watched.prometheus.query(filled(target))]
        else:
            now = time.time()
            found = watched.prometheus.get("query_range", query=filled(target), start=now - 60, end=now, step=1)
            points = [series["values"][-1] for series in found["result"]]
            for series in found["result"]:
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == series["metric"].keys()
        assert any(math.isfinite(float(value)) and float(value) != 0 for _, value in points), target["expr"]


def test_the_headline_agrees_with_the_replicas_own_counters(watched):
    def shown(title):
        [series] = watched.prometheus.query(filled(PANELS[title]["targets"][0]))
        return float(series["value"][1])

    growth = watched.growth
    # Prometheus extrapolates, and by a little more for one replica than for another.
    assert shown("Cache hit rate") == pytest.approx(growth["cached"] / growth["sent"], abs=0.05)
    saved = 1 - watched.rewriting["actual"] / watched.rewriting["direct"]
    assert shown("Saved, of the direct cost") == pytest.approx(saved, abs=0.05)


def test_the_model_variable_lists_the_models_and_narrows_the_panels(watched):
    [_, variable] = json.loads(JSON)["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert watched.prometheus.get(f"label/{label}/values", **{"match[]": metric}) == [MODEL, "gpt-5.4-mini", "other"]
    found = watched.prometheus.query(filled(PANELS["Saved per hour"]["targets"][0], model="gpt-5.4-mini"))
    assert [series["metric"] for series in found] == [{"model": "gpt-5.4-mini"}]


def test_a_real_fail_open_fires_the_alert(watched):
    firing = 'ALERTS{alertname="TierwiseFailingOpen", alertstate="firing", stage="store"}'
    eventually(lambda: watched.prometheus.query(firing))
    assert all(rule["health"] == "ok" for rule in watched.prometheus.get("rules")["groups"][0]["rules"])


def test_figures_are_exact_over_unequal_replicas_with_a_restart_and_a_side_model(tmp_path):
    def counter(metric, instance, kind, step, model="m"):
        # Replica b restarts before the last ten minutes, and again within them.
        values = f"0+{step}x30" if instance == "a" else f"0+{step}x9 {step}+{step}x14 {step}+{step}x5"
        return {
            "series": f'tierwise_{metric}_total{{instance="{instance}", model="{model}", kind="{kind}"}}',
            "values": values,
        }

    def in_group(each, group):
        return each | {
            "series": each["series"].replace("cost_dollars_total{", f'group_cost_dollars_total{{group="{group}", ')
        }

    series = [counter("cost_dollars", *each) for each in (("a", "direct", 6), ("a", "actual", 2), ("b", "direct", 2))]
    series += [counter("cost_dollars", "b", "actual", 3), counter("cost_dollars", "b", "actual", 1, model="side")]
    series += [in_group(each, "on") for each in series]
    series += [in_group(counter("cost_dollars", "a", kind, 9), "holdout") for kind in ("direct", "actual")]
    series += [counter("prompt_tokens", "a", "sent", 300), counter("prompt_tokens", "a", "cached", 300)]
    series += [counter("prompt_tokens", "b", "sent", 100), counter("prompt_tokens", "b", "cached", 0)]
    expected = {"Saved": 20, "Spent": 60, "Saved, of the direct cost": 0.25, "Cache hit rate": 0.75}
    checks = [
        {
            "expr": f"round(1000 * ({filled(PANELS[title]['targets'][0])}))",
            "eval_time": "30m",
            "exp_samples": [{"labels": "{}", "value": 1000 * value}],
        }
        for title, value in expected.items()
    ]
    (tmp_path / "test.yml").write_text(
        json.dumps({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]})
    )
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # only the newest Grafana reads that format
def test_the_json_is_what_the_generator_writes():
    assert runpy.run_path(str(ROOT / "grafana/generate.py"))["rendered"]() == JSON, "run `make dashboard`"


def test_promtool_accepts_the_configuration_and_its_rules():
    assert "5 rules found" in run("promtool", "check", "config", "config/prometheus.yml")


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in run("promtool", "test", "rules", "tests/monitoring/alerts_test.yml")
