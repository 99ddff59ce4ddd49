"""What can be checked of the image and the stack without an engine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.monitoring.programs import ROOT, run

SECRETS = {"TIERWISE_ADMIN_TOKEN": "sixteen-characters", "GRAFANA_PASSWORD": "another"}
COMPOSE = ("docker-compose", "--env-file", os.devnull, "config", "--format", "json")


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_hadolint_has_no_complaint():
    assert run("hadolint", "Dockerfile") == ""


def test_compose_publishes_on_loopback_only_and_mounts_what_exists():
    services = json.loads(run(*COMPOSE, env=SECRETS))["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    for volume in (volume for service in services.values() for volume in service["volumes"]):
        assert volume["type"] == "volume" or (Path(volume["source"]).exists() and volume["read_only"])


def test_compose_does_not_start_without_an_admin_token():
    assert "TIERWISE_ADMIN_TOKEN" in run(*COMPOSE, env={"GRAFANA_PASSWORD": "another"}, status=1)


def test_the_services_are_told_each_others_addresses():
    services = load("compose.yaml")["services"]
    addresses = {name: f"{name}:{service['ports'][0].rpartition(':')[2]}" for name, service in services.items()}
    prometheus = load("config/prometheus.yml")
    [source] = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    [dashboards] = load("grafana/provisioning/dashboards/tierwise.yml")["providers"]
    assert prometheus["scrape_configs"][0]["static_configs"] == [{"targets": [addresses["tierwise"]]}]
    assert source["url"] == f"http://{addresses['prometheus']}"
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    assert f"./grafana/dashboards:{dashboards['options']['path']}:ro" in services["grafana"]["volumes"]


def test_the_health_check_follows_the_proxy(proxy):
    _, *arguments = json.loads(re.search(r"(?m)^ +CMD (.*)", (ROOT / "Dockerfile").read_text())[1])

    def status():
        environment = os.environ | {"TIERWISE_PORT": str(proxy.port)}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True).returncode

    assert status() == 0
    proxy.stop()
    assert status() == 1
