"""What `serve`, `doctor` and `archive` say about a store, which is never its password."""

import pytest

from tests.support.archive import Archive
from tests.support.command_line import output_of
from tests.support.postgresql import PASSWORD
from tierwise.simulator import Raw


@pytest.fixture
def doctor(provider, tmp_path):
    provider.improvise = lambda request: Raw(200, b'{"data": []}')
    flags = ["--upstream", provider.url, "--port=0", "--data-dir", tmp_path / "data"]
    return lambda url, status=0: output_of("doctor", *flags, "--store", url, status=status)


def test_a_serving_proxy_shows_the_password_nowhere(spawn_proxy, postgres_url, http):
    proxy = spawn_proxy(store=postgres_url)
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
def test_a_wrong_or_unescaped_password_is_not_repeated(doctor, provider, postgres_url, tmp_path, password, advice):
    wrong = postgres_url.replace(PASSWORD, password)
    flags = ["--store", wrong, "--data-dir", tmp_path]
    for output in (
        output_of("serve", "--port=0", "--upstream", provider.url, *flags, status=1),
        output_of("archive", "list", *flags, status=1),
        doctor(wrong, status=1),
    ):
        assert advice in output and "sesame" not in output


def test_doctor_checks_the_store_and_makes_nothing(doctor, postgres_url, start_replica, tmp_path):
    assert "no archive yet" in doctor(postgres_url)
    assert Archive(tmp_path, postgres_url).sql("SELECT to_regnamespace('tierwise')") == [(None,)]
    proxy = start_replica("a")
    assert "holds an archive, in format" in doctor(postgres_url)
    assert "read-only" in doctor(f"{postgres_url}?options=-c%20default_transaction_read_only%3Don", status=1)
    proxy.archive.sql("UPDATE meta SET value = '999' WHERE name = 'format'")
    assert "Upgrade Tierwise" in doctor(postgres_url, status=1)


def test_doctor_counts_the_workers_connections(doctor, postgres_url, monkeypatch):
    monkeypatch.setenv("TIERWISE_WORKERS", "16")
    assert "Raise max_connections" in doctor(postgres_url)


def test_an_archive_from_a_newer_version_is_left_alone(postgres_url, start_replica):
    archive = start_replica("a").archive
    archive.sql("UPDATE meta SET value = '999' WHERE name = 'format'")
    assert "newer Tierwise" in output_of("archive", "list", "--store", postgres_url, status=1)
    assert archive.sql("SELECT value FROM meta WHERE name = 'format'") == [("999",)]
