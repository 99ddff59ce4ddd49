"""A real Prometheus with the shipped configuration, pointed at proxies on loopback."""

import contextlib
import subprocess
import time

import httpx
import yaml

from tests.monitoring.programs import ROOT, program
from tests.support import TIMEOUT, eventually
from tests.support.ports import reserve_port


class Prometheus:
    def __init__(self, http, replicas):
        self._http, self._replicas = http, replicas

    def get(self, path, **parameters):
        body = self._http.get(f"/api/v1/{path}", params=parameters).json()
        assert body["status"] == "success", (parameters, body)
        return body["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def await_scrape(self):
        """Until every replica has been scraped since now."""
        fresh = f"timestamp(up) > {time.time()} and up == 1"

        def is_scraped():
            with contextlib.suppress(httpx.TransportError, ValueError):  # not yet listening, or not yet ready
                return len(self.query(fresh)) == self._replicas

        eventually(is_scraped)


@contextlib.contextmanager
def scraping(origins, folder):
    config = yaml.safe_load((ROOT / "config/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(ROOT / "config" / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [origin.removeprefix("http://") for origin in origins]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with httpx.Client(trust_env=False, verify=False, timeout=TIMEOUT) as http:
        address = f"127.0.0.1:{reserve_port(http)}"
        http.base_url = f"http://{address}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        with subprocess.Popen([program("prometheus"), *flags, "--log.level=warn"], cwd=folder) as process:
            try:
                yield Prometheus(http, len(origins))
            finally:
                process.kill()
