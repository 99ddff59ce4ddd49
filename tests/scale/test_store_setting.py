"""What `serve`, `doctor` and `archive` say about a store, which is never its password."""

import pytest

from tests.support.archive import Archive
from tests.support.postgresql import PASSWORD
from tierwise.simulator import Raw


@pytest.fixture
def doctor(command, provider, tmp_path):
    provider.improvise = lambda request: Raw(200, b'{"data": []}')
    flags = ["--upstream", provider.url, "--port=0", "--data-dir", tmp_path / "data"]
    return lambda url, status=0: command("doctor", *flags, "--store", url, status=status)


def test_a_serving_proxy_shows_the_password_nowhere(spawn_proxy, url, http):
    proxy = spawn_proxy(store=url)
    exchange = proxy.agent().say("Hello.")
    pages = [http.get(proxy.url + path).text for path in ("/metrics", "/_tierwise/", "/_tierwise/identity")]
    assert "Archive: PostgreSQL" in proxy.output
    assert PASSWORD not in "".join([proxy.output, str(exchange.response.headers), *pages])


@pytest.mark.parametrize(
    ("password", "advice"),
    [
        ("sesame", "password authentication failed"),
        ("open@sesame", "percent-encoded"),
        ("sesame/sesame", "percent-encoded"),
        ("sesame%zz", "percent-encoded"),
        ("sesame/x?sesame", "percent-encoded"),
    ],
)
def test_a_wrong_or_unescaped_password_is_not_repeated(command, doctor, provider, url, tmp_path, password, advice):
    wrong = url.replace(PASSWORD, password)
    flags = ["--store", wrong, "--data-dir", tmp_path]
    for output in (
        command("serve", "--port=0", "--upstream", provider.url, *flags, status=1),
        command("archive", "list", *flags, status=1),
        doctor(wrong, status=1),
    ):
        assert advice in output and "sesame" not in output


def test_doctor_checks_the_store_and_makes_nothing(doctor, url, start_replica, tmp_path):
    assert "no archive yet" in doctor(url)
    assert Archive(tmp_path, url).sql("SELECT to_regnamespace('tierwise')") == [(None,)]
    proxy = start_replica("a")
    assert "holds an archive, in format" in doctor(url)
    assert "read-only" in doctor(f"{url}?options=-c%20default_transaction_read_only%3Don", status=1)
    proxy.archive.sql("UPDATE meta SET value = '999' WHERE name = 'format'")
    assert "Upgrade Tierwise" in doctor(url, status=1)


def test_doctor_counts_the_workers_connections(doctor, url, monkeypatch):
    monkeypatch.setenv("TIERWISE_WORKERS", "16")
    assert "Raise max_connections" in doctor(url)


def test_an_archive_from_a_newer_version_is_left_alone(command, url, start_replica):
    archive = start_replica("a").archive
    archive.sql("UPDATE meta SET value = '999' WHERE name = 'format'")
    assert "newer Tierwise" in command("archive", "list", "--store", url, status=1)
    assert archive.sql("SELECT value FROM meta WHERE name = 'format'") == [("999",)]
