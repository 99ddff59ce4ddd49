"""Keys pass through every feature and every failure, and are then in no file, log, metric or page."""

import base64
import hashlib
import hmac
import json
import socket

import zstandard

from tests.memory.scenes import PRIYA, write
from tests.recall.scenes import BUDGET, bury, go_on
from tests.support import CLIENT_HEADER, eventually, tool
from tierwise.common.scope import CREDENTIAL_HEADERS, Scopes, with_query_key
from tierwise.settings import Settings
from tierwise.simulator import Answer, HangUp, Raw
from tierwise.simulator.sigv4 import AwsAccount
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body

MARK = "c4nary0f7e1d"  # in every secret
OTHER_SECRETS = ("cookie", "proxy-authorization", "x-amz-security-token")
HEADERS = {name: f"sk-{MARK}-{name}" for name in (*CREDENTIAL_HEADERS, *OTHER_SECRETS)}
AT_CLOUDS = (
    "/v1beta/models/gemini-3-pro:streamGenerateContent",
    "/v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-5:rawPredict",
    "/model/us.anthropic.claude-sonnet-5/invoke",
    "/model/us.anthropic.claude-sonnet-5/converse",
)
ADMIN_TOKEN, HELD_KEY, CLIENT_KEY = (f"{name}-{MARK}-secret" for name in ("admin", "held", "client"))


def with_query(agent, query):
    agent.wire = type("Wire", (type(agent.wire),), {"path": f"{agent.wire.path}?{query}"})()
    return agent


def quoting(request):
    """Some providers repeat the key in their errors."""
    said = {"error": {"message": f"Incorrect key: {request.query} {list(request.headers.values())}"}}
    return Raw(401, json.dumps(said).encode())


def test_no_credential_is_left_anywhere(fork_proxy, provider, http, tmp_path, monkeypatch):
    monkeypatch.setenv("HELD_KEY", HELD_KEY)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/v1?key={MARK}"
        proxy = fork_proxy(
            upstream=f"{provider.url}/v1?token={MARK}",
            memory=True,
            dream_after=0.05,
            mirror_dir=tmp_path / "mirror",
            admin_token=ADMIN_TOKEN,
            tenants={"team": [hashlib.sha256(CLIENT_KEY.encode()).hexdigest()]},
            routes=[
                {"model": "held", "upstream": provider.url, "key_env": "HELD_KEY"},
                {"model": "down", "upstream": down},
            ],
        )

        def client(**options):
            return with_query(proxy.agent(headers=HEADERS | {"x-tierwise-user": "ann"}, **options), f"key={MARK}")

        client(model="down").say("Hello", status=502)

    provider.improvise = lambda request: Answer("OK." if CLIENT_HEADER in request.headers else "It rounds early (m3).")
    agent = bury(client(stream=True))
    go_on(agent, Answer(calls=[tool("context_ask", question="Who rows?")]), Answer("The keeper."))
    agent.say("/summarize")
    write(client(), PRIYA)
    eventually(lambda: proxy.metric("tierwise_side_calls_total", purpose="memory"))
    assert all(MARK in call.query and MARK in call.headers["authorization"] for call in provider.side_calls)
    proxy.agent(key=CLIENT_KEY, model="held").say("Hello")

    provider.improvise = quoting
    go_on(agent, Answer(calls=[tool("context_ask", question="When?")]), Answer("I can't tell."))
    agent.say("/summarize")
    for api in ("chat", "anthropic", "responses"):
        client(api=api).say("Hello", status=401)
    proxy.agent(key=CLIENT_KEY, model="held").say("Hello again", status=401)
    proxy.agent(key=f"unlisted-{MARK}", model="held").say("Hello", status=401)
    client().say("Hang up.", HangUp(), HangUp(), status=502)
    client().post(b"{", status=400)
    broken = client(stream=True)
    broken.history.append({"role": "user", "content": "Break off."})
    assert b"broke off" in broken.open(Answer("Hello there", cut_after=2)).read()
    provider.script(HangUp())
    assert http.post(f"{proxy.url}/v1/files?key={MARK}", headers=HEADERS | {CLIENT_HEADER: "x"}).status_code == 502
    assert http.get(f"{proxy.url}/_tierwise/?key={MARK}", headers=HEADERS).status_code == 401
    own_errors = []
    provider.aws = AwsAccount(())
    for path in AT_CLOUDS:
        url = f"{proxy.url}{path}?key={MARK}"
        http.post(url, headers=HEADERS | {CLIENT_HEADER: "x"}, content=b"{")
        own_errors.append(http.get(url, headers=HEADERS | {"connection": "upgrade", "upgrade": "websocket"}))
        own_errors.append(http.post(url, headers=HEADERS | {"authorization": f"AWS4-HMAC-SHA256 Credential={MARK}"}))
    assert [response.status_code for response in own_errors] == [426, 403] * len(AT_CLOUDS)
    provider.aws = None
    agent.may_fail_open = True
    with proxy.archive.broken():
        assert agent.work()[0].action == "fail-open"

    admin = {"authorization": f"Bearer {ADMIN_TOKEN}"}
    pages = ("/metrics", "/_tierwise/", f"/_tierwise/conversations/{agent.exchanges[0].conversation}")
    found = {page: http.get(proxy.url + page, headers=admin).raise_for_status().content for page in pages}
    found["errors"] = b"".join(response.content for response in own_errors)
    eventually(lambda: list((tmp_path / "mirror").rglob("*.*")))
    found |= {path: path.read_bytes() for path in proxy.data_dir.glob("archive.db*")}  # the log goes on closing
    proxy.process.terminate()
    proxy.process.join()
    found |= {f"{path} at rest": path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    found["file names"] = str(list(tmp_path.rglob("*"))).encode()
    packed = proxy.archive.sql("SELECT data FROM blobs UNION ALL SELECT data FROM attachments")
    found["unpacked"] = b"".join(zstandard.decompress(data) for (data,) in packed)
    for table in ("conversations", "requests", "facts", "claims", "spending", "meta"):
        found[table] = repr(proxy.archive.sql(f"SELECT * FROM {table}")).encode()

    assert b"Priya" in found["facts"] and b"Who rows?" in found["unpacked"] and "fail-open" in proxy.output
    spellings = MARK.encode(), MARK.encode().hex().encode(), base64.b64encode(f"sk-{MARK}".encode())
    assert [place for place, content in found.items() if any(secret in content for secret in spellings)] == []


def test_keys_that_come_only_in_the_query_are_different_tenants(proxy):
    ann, bob, again = (with_query(proxy.agent(key="", api="anthropic"), f"key={key}") for key in ("a", "b", "a"))
    first, second, third = (agent.say("Hello").conversation for agent in (ann, bob, again))
    assert first == third != second


def test_a_key_in_the_query_names_the_tenant_and_goes_with_side_calls_but_not_with_a_held_key(
    start_proxy, provider, monkeypatch
):
    monkeypatch.setenv("HELD_KEY", HELD_KEY)
    proxy = start_proxy(
        budget=BUDGET,
        tenants={"team": [hashlib.sha256(CLIENT_KEY.encode()).hexdigest()]},
        routes=[{"model": "held", "upstream": provider.url, "key_env": "HELD_KEY"}],
    )

    def summarised(**options):
        agent = with_query(proxy.agent(key="", api="anthropic", **options), f"k%65y={CLIENT_KEY}&beta=true")
        agent.work(4)
        agent.finish()
        sent = agent.exchanges[-1].sent
        agent.say("/summarize")
        return {sent.query, provider.side_calls.pop().query}

    assert summarised() == {f"k%65y={CLIENT_KEY}&beta=true"}
    assert summarised(model="held", system="Be brief.") == {"beta=true"}
    assert proxy.archive.sql("SELECT DISTINCT tenant FROM conversations") == [("team",)]


def test_the_names_of_released_tenants_stay():
    scopes = Scopes(Settings(), b"secret")
    body = Body(APIS["chat"], b'{"messages": []}')

    def tenant(headers, query):
        return scopes.of(with_query_key(headers, query), {}, body).tenant

    def released(keys):
        return "key-" + hmac.digest(b"secret", keys, "sha256")[:12].hex()

    assert tenant({"x-goog-api-key": "a"}, "") == tenant({}, "key=a") == released(b"a")
    assert tenant({"authorization": "Bearer a"}, "key=b") == released(b"a")
    assert tenant({}, "key=a&api_key=b") == released(b"a\nb")
    assert tenant({}, "beta=true") == released(b"")


def test_at_gemini_a_key_in_the_query_counts_beside_one_in_a_header(proxy, http):
    def conversation(query, headers):
        url = f"{proxy.url}/v1beta/models/gemini-3-pro:generateContent?{query}"
        response = http.post(url, headers=headers, json={"contents": [{"parts": [{"text": "Hello"}]}]})
        return response.headers["x-tierwise-conversation"]

    gateway = {"authorization": "Bearer shared"}
    assert conversation("key=a", gateway) == conversation("key=a", gateway) != conversation("key=b", gateway)
    assert conversation("key=c", {}) == conversation("", {"x-goog-api-key": "c"})
