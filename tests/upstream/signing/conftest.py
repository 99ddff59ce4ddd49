import os

import pytest

from tests.upstream.signing.scenes import ANN, BOB, write_profiles
from tierwise.simulator import flavours
from tierwise.simulator.sigv4 import AwsAccount


@pytest.fixture(autouse=True)
def aws_file(tmp_path_factory, monkeypatch):
    """The only place where AWS credentials can be found. Nothing is looked up on the network."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("aws") / "credentials"
    write_profiles(path, default=ANN, ann=ANN, bob=BOB)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("BOTO_CONFIG", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return path


@pytest.fixture
def start_signing(start_proxy, provider):
    """Starts a proxy in front of a Bedrock that checks signatures."""
    provider.flavour = flavours.ANTHROPIC
    provider.aws = AwsAccount((ANN, BOB))
    return lambda **settings: start_proxy(**{"upstream": provider.url, "sigv4": True} | settings)
