import pytest

from tests.upstream.routes.scenes import HELD_KEY, TENANTS
from tierwise.simulator import flavours


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("HELD", HELD_KEY)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-0123456789")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ROLE_ARN", "AWS_ROLE_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def held(start_proxy, other):
    return start_proxy(tenants=TENANTS, routes=[{"model": "held-*", "upstream": other.url, "key_env": "HELD"}])


@pytest.fixture
def through(start_proxy, other):
    def start(provider, key_env="HELD", **options):
        route = {"model": "*", "key_env": key_env, "litellm": {"provider": provider, "api_base": other.url} | options}
        return start_proxy(tenants=TENANTS, routes=[route])

    return start


@pytest.fixture
def claude(through, other):
    other.flavour = flavours.ANTHROPIC
    return through("anthropic")
