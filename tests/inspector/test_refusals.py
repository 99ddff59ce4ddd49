"""A refused browser is told what to do, and a refused program gets JSON."""

import pytest

TOKEN = "a-token-of-some-length"
BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


@pytest.mark.parametrize(
    ("settings", "headers", "status", "advice"),
    [
        ({"admin_token": TOKEN}, {}, 401, "as the password"),
        ({"admin_token": TOKEN}, {"authorization": "Bearer another"}, 401, "as the password"),
        ({}, {"host": "other.example"}, 403, "admin_hosts"),
        ({}, {"x-forwarded-for": "192.0.2.1"}, 403, "admin_token"),
        ({}, {"origin": "https://other.example"}, 403, "other site"),
    ],
)
def test_each_refusal_has_a_page_and_a_message(start_proxy, http, settings, headers, status, advice):
    url = f"{start_proxy(**settings).url}/_tierwise/"

    page, message = http.get(url, headers=headers | BROWSER), http.get(url, headers=headers)

    assert page.status_code == message.status_code == status
    assert page.headers["content-type"].startswith("text/html")
    assert advice in page.text
    assert advice in message.json()["error"]["message"]
    assert ("www-authenticate" in page.headers) == (status == 401)
    assert TOKEN not in page.text


def test_todays_figures_need_the_token_since_they_are_the_whole_archives(start_proxy, http):
    url = f"{start_proxy(admin_token=TOKEN).url}/_tierwise/today"

    assert http.get(url).status_code == 401
    assert http.get(url, headers={"authorization": f"Bearer {TOKEN}"}).json()["requests"] == 0


def test_a_runs_figures_need_no_token_on_loopback_only(start_proxy, http):
    url = f"{start_proxy(admin_token=TOKEN).url}/_tierwise/served"

    assert http.get(url, params={"since": 0}).json()["totals"]["requests"] == 0
    assert http.get(url, params={"since": "nan"}).status_code == 400
    assert http.get(url, headers={"x-forwarded-for": "192.0.2.1"}).status_code == 401
