"""All that users could rely on in a release is still there. Additions pass; a removal or a new name fails.

`surface.txt` lists what the tests below saw at commit e9a31f0. A release adds its lines, and none is ever taken out.
"""

import json
import pkgutil
import re
import subprocess
import sys
from importlib.metadata import entry_points

import click
import pytest

from tests.commands.memory_scenes import finds_owners
from tests.memory.scenes import chat, fact, write
from tests.recall.scenes import bury, call, go_on
from tests.released import describing
from tests.released.scenes import HERE, json_lines
from tests.steering.scenes import BUDGET, Summariser, command
from tests.support import marks, prose, tool
from tests.support.command_line import run_command
from tierwise.cli import main
from tierwise.settings import Settings
from tierwise.simulator import Answer, Raw

EXPORTING_MODULES = (
    "tierwise.archive.browse",
    "tierwise.archive.opening",
    "tierwise.simulator",
    "tierwise.simulator.apis",
    "tierwise.simulator.flavours",
)
VARIABLES = {
    "HOST": "::1",
    "PORT": "1",
    "UPSTREAM": "http://127.0.0.1:1",
    "UPSTREAM_TIMEOUT": "1.5",
    "DATA_DIR": "data",
    "STORE": "postgresql://127.0.0.1:1/unused",
    "WORKERS": "3",
    "MIRROR_DIR": "mirror",
    "BUDGET": "12345",
    "SIDE_MODEL": "small",
    "SIDE_TOKENS_PER_DAY": "12345",
    "SUMMARIES": "false",
    "SELF_MANAGE": "true",
    "NOTES_FILE": "AGENTS.md",
    "PROJECT_NOTES": '{"shop": "shop.md"}',
    "NOTES_WRITABLE": "true",
    "MEMORY": "true",
    "MEMORY_SIGN_OFF": "true",
    "BRIEF_TOKENS": "123",
    "DREAM_AFTER": "1.5",
    "DREAM_TOKENS_PER_DAY": "12345",
    "EMBEDDINGS": "some-model",
    "ADMIN_TOKEN": "a-token-of-some-length",
    "ADMIN_HOSTS": '["proxy.example"]',
    "SHADOW": "true",
    "SINGLE_USER": "true",
    "TRUST_TENANT_HEADER": "true",
    "TENANTS": json.dumps({"team": ["a" * 64]}),
    "MODELS__LOCAL__WINDOW": "4096",
    "ROUTES": '[{"model": "*", "upstream": "http://127.0.0.1:1"}]',
}
"""A value other than the default for each variable. They are only read, and nothing is started with them."""


def released_lines(section):
    text = (HERE / "surface.txt").read_text()
    _, heading, rest = text.partition(f"## {section}\n")
    assert heading, f"surface.txt has no section {section!r}"
    return rest.partition("\n\n")[0].splitlines()


def assert_still_there(section, today):
    missing = sorted(set(released_lines(section)) - set(today))
    assert not missing, "\n".join([f"Released {section} are gone:", *missing])


# The command line and settings


def test_commands_and_flags():
    assert_still_there("commands", describing.command(main, "tierwise"))


def test_a_removed_flag_is_noticed(monkeypatch):
    serve = main.get_command(click.Context(main), "serve")
    monkeypatch.setattr(serve, "params", [each for each in serve.params if "--budget" not in each.opts])

    with pytest.raises(AssertionError, match="tierwise serve --budget VALUE"):
        test_commands_and_flags()


def test_settings():
    schema = Settings.model_json_schema()

    assert_still_there("settings", describing.setting(schema, schema["$defs"]))


def test_variables(monkeypatch, released, tmp_path):
    today = []
    config = tmp_path / "tierwise.toml"
    config.write_text("budget = 12345")
    monkeypatch.setenv("TIERWISE_CONFIG", str(config))
    if json.loads(run_command("replay", short_export(released), "--json").stdout)["budget"] == 12345:
        today.append("TIERWISE_CONFIG")

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    defaults = Settings()
    if defaults.data_dir == tmp_path / "tierwise":
        today.append("XDG_DATA_HOME")

    for name, value in VARIABLES.items():
        monkeypatch.setenv(f"TIERWISE_{name}", value)
    settings = Settings()
    for name in VARIABLES:
        field = name.lower().partition("__")[0]
        if getattr(settings, field, None) != getattr(defaults, field, None):
            today.append(f"TIERWISE_{name}")

    assert_still_there("variables", today)


# JSON


def short_export(released):
    path = released.folder / "export.jsonl"
    released.run("archive", "export", released.clients["unadopted summary"]["conversation"], "--output", path)
    return path


def test_json_of_the_archive_commands(released):
    conversation = released.clients["regenerated"]["conversation"]
    outputs = {
        "list --json": released.records("archive", "list", "--json"),
        "show --json": released.records("archive", "show", conversation, "--json"),
        "show MESSAGE --json": released.records("archive", "show", conversation, "m2", "--json"),
        "search --json": released.records("archive", "search", "Ochre", "--json"),
        "export": released.records("archive", "export", conversation),
    }

    assert_still_there("keys of tierwise archive", describing.outputs(outputs))


def test_json_of_the_memory_commands(released, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    provider.improvise = finds_owners
    tenant = released.records("memory", "list", "--json")[0]["tenant"]
    ann = ("--tenant", tenant, "--user", "ann", "--project", "")
    model = ("--upstream", f"{provider.url}/v1", "--model", "gpt-5.4")
    document = tmp_path / "notes.md"
    document.write_text("Marco owns the Initech renewal.\nLena owns the Hooli renewal.")
    by_hand = tmp_path / "by-hand.md"
    by_hand.write_text("### Globex\n- office: Porto\n")
    outputs = {}

    def run(name, *words):
        outputs[f"{name} --json"] = released.records("memory", name, *words, "--json")
        return outputs[f"{name} --json"]

    run("search", "Acme renewal", *ann)
    run("history", "f2")
    run("as-of", "2025-07-01")
    run("dream", *ann, *model, "--dry-run")
    run("ingest", document, *ann, *model)
    run("import", by_hand, *ann)
    waiting = run("list", "--pending")
    run("approve", waiting[0]["id"])
    run("reject", waiting[1]["id"])
    [added] = run("add", "Hooli", "office", "Oslo", *ann)
    [shared] = run("share", added["id"], "--with", "tenant")
    run("undo", shared["edit"])
    run("correct", added["id"], "Bergen")

    assert_still_there("keys of tierwise memory", describing.outputs(outputs))


def test_json_of_replay(released):
    report = run_command("replay", short_export(released), "--sweep", "--budget", 4000, "--json").stdout

    assert_still_there("keys of tierwise replay", describing.outputs({"--json": [json.loads(report)]}))


def test_json_of_the_routes(released, proxy, http):
    admin = f"{proxy.url}/_tierwise"
    conversation = released.clients["chat"]["conversation"]
    responses = {
        "/identity": http.get(f"{admin}/identity"),
        "/conversations/ID/summarize": http.post(f"{admin}/conversations/{conversation}/summarize"),
        "/conversations/ID/compact": http.post(f"{admin}/conversations/{conversation}/compact"),
        "an admin error": http.post(f"{admin}/conversations/nothing/compact"),
    }
    for path in ("/v1/chat/completions", "/v1/messages", "/v1/responses"):
        responses[f"an error of {path}"] = http.post(proxy.url + path, content=b"{")
    outputs = {name: [response.json()] for name, response in responses.items()}

    assert_still_there("keys of routes", describing.outputs(outputs))


# HTTP


def test_own_routes(released, proxy, http):
    """Each released line is a request, with the status and the type of its response."""
    conversation = released.clients["chat"]["conversation"]
    today = []
    for line in released_lines("own routes"):
        method, path, *_ = line.split()
        response = http.request(method, proxy.url + path.replace("ID", conversation))
        media_type = response.headers.get("content-type", "-").partition(";")[0]
        today.append(f"{method} {path} {response.status_code} {media_type}")

    assert_still_there("own routes", today)


def test_model_routes(start_proxy, http):
    """Each released line is a path and its API. A path that is only passed through gets no header of ours."""
    proxy = start_proxy()
    today = []
    for line in released_lines("model routes"):
        _, path, api = line.split()
        agent = proxy.agent(api=api)
        agent.history.append({"role": "user", "content": "Hello."})
        response = http.post(proxy.url + path, json=agent.body(), headers=agent.wire.credential(agent.key))
        if "x-tierwise-tokens-received" in response.headers:
            today.append(line)

    assert_still_there("model routes", today)


def test_ways_to_say_whose_request_it_is(start_proxy):
    proxy = start_proxy(trust_tenant_header=True)
    agents = {
        "x-tierwise-tenant": proxy.agent(headers={"x-tierwise-tenant": "named"}),
        "x-tierwise-user": proxy.agent(headers={"x-tierwise-user": "named"}),
        "x-tierwise-project": proxy.agent(headers={"x-tierwise-project": "named"}),
        "/user/NAME": proxy.agent("/user/named"),
        "/project/NAME": proxy.agent("/project/named"),
        "/user/NAME/project/NAME": proxy.agent("/user/named/project/named"),
        "the field user": proxy.agent(user="named"),
        "the field safety_identifier": proxy.agent(safety_identifier="named"),
        "the field metadata.user_id": proxy.agent(api="anthropic", metadata={"user_id": "named"}),
    }
    today = []
    for way, agent in agents.items():
        conversation = agent.say(f"Hello by {way}.").conversation
        shown = run_command("archive", "show", conversation, "--json", "--data-dir", proxy.data_dir)
        record = json_lines(shown.stdout)[0]
        today += [f"{way} names the {key}" for key in ("tenant", "user", "project") if record[key] == "named"]

    assert_still_there("request headers and scopes", today)


def meet_every_outcome(proxy, clock):
    """Makes requests that get every response header and move every metric but memory's. Returns their exchanges."""
    provider = proxy.provider
    provider.improvise = Summariser(provider)

    worker = bury(proxy.agent())
    call(worker, "context_search", query="lighthouse")
    mark = marks(worker.exchanges[-1].messages)[0]
    go_on(worker, Answer(calls=[tool("write", text=f"import os\n{mark}\n")]), Answer("Done."))
    command(worker, "/compact")

    chatter = proxy.agent(tools=(), stream=True)
    no_usage = Raw(400, b'{"error":{"message":"Unrecognized request argument supplied: stream_options"}}')
    chatter.say("Hello.", no_usage, Answer("Hi."))
    chatter.say("Are you busy?", Raw(529, b"{}"), status=529)

    idler = proxy.agent(system=prose("system", 4000))
    idler.say("Hello.")
    clock.advance(hours=48)
    idler.say("Are you still there?")
    idler.say("As it is, please.", headers={"x-tierwise-rewrite": "off"})

    thinker = proxy.agent(api="anthropic")
    thinker.say("Hello.", Answer("Hi.", thinking="A greeting."))
    complaint = {"message": "Invalid `signature` in `thinking` block. The block is bound to a different conversation."}
    bad_signature = Raw(400, json.dumps({"error": complaint}).encode())
    thinker.say("Go on.", bad_signature, Answer("Done."))

    local = proxy.agent(model="my-local-model")
    provider.window = 2500
    local.work_until_rewritten(tokens=300)
    provider.window = None

    stateful = proxy.agent(api="responses", conversation="conv_1")
    stateful.say("Go on.", Raw(200, b'{"output": []}'))

    unlucky = proxy.agent()
    unlucky.may_fail_open = True
    with proxy.archive.broken():
        unlucky.say("Hello.")

    agents = (worker, chatter, idler, thinker, local, stateful, unlucky)
    return [exchange for agent in agents for exchange in agent.exchanges]


def test_response_headers(start_proxy, clock):
    exchanges = meet_every_outcome(start_proxy(budget=BUDGET), clock)
    exchanges.append(start_proxy(shadow=True).agent().say("Hello."))
    today = []
    for exchange in exchanges:
        today += [name for name in exchange.response.headers if name.startswith("x-tierwise-")]
        today += [f"x-tierwise-{name}: {exchange.header(name)}" for name in ("action", "reason", "retry")]

    assert_still_there("response headers", today)


def test_metrics(start_proxy, clock, http):
    proxy = start_proxy(budget=BUDGET, memory=True, dream_tokens_per_day=0)
    meet_every_outcome(proxy, clock)
    write(chat(proxy), fact("Globex", "office", "Lisbon"))

    assert_still_there("metrics", describing.metrics(http.get(f"{proxy.url}/metrics").text))


# Python


def test_python_names():
    """This file's own imports vouch for `tierwise.cli.main` and `tierwise.settings.Settings`."""
    today = [f"script {point.name} = {point.value}" for point in entry_points(group="console_scripts", name="tierwise")]
    for name in EXPORTING_MODULES:
        today += describing.module(pkgutil.resolve_name(name))

    assert_still_there("Python names", today)


def test_the_package_runs_as_a_module():
    result = subprocess.run([sys.executable, "-m", "tierwise", "--version"], capture_output=True, text=True, check=True)

    assert re.search(r"version \d", result.stdout)
