import pytest
from bs4 import BeautifulSoup


@pytest.fixture
def visit(proxy, http):
    """Takes an address within the inspector, or one from a link, and returns the page."""

    def visit(address="", status=200, method="GET"):
        path = address if address.startswith("/") else f"/_tierwise/{address}"
        response = http.request(method, proxy.url + path, follow_redirects=True)
        assert response.status_code == status, response.text[-800:]
        return BeautifulSoup(response.text, "html.parser")

    return visit
