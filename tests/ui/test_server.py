from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from langevin_lab.ui.access import HOSTS_VARIABLE, admits


@pytest.mark.parametrize(
    ("address", "host", "admitted"),
    [
        ("127.0.0.1", "localhost:9000", True),
        ("::1", "[::1]:5006", True),
        ("::ffff:127.0.0.1", "127.0.0.1", True),
        ("127.0.0.1", "localhost.elsewhere.example", False),
        ("127.0.0.1", "[", False),
        ("192.0.2.7", "localhost:5006", False),
        ("192.0.2.7", "lab.example:5006", False),
        (None, None, False),
    ],
)
def test_only_loopback_is_admitted(address, host, admitted, monkeypatch):
    monkeypatch.delenv(HOSTS_VARIABLE, raising=False)
    assert admits(address, host) == admitted


def test_the_owner_can_opt_in(monkeypatch):
    monkeypatch.setenv(HOSTS_VARIABLE, "Lab.example, other.example")
    assert admits("192.0.2.7", "lab.example:5006")
    assert not admits("192.0.2.7", "third.example:5006")


def test_serve_needs_its_token(launch, visit):
    with launch("-c", "from langevin_lab.ui.server import serve; serve(0)") as url:
        base = url.partition("?")[0]
        foreign = Request(url, headers={"Host": "elsewhere.example"})
        for request in (
            base,
            base + "explorer",
            base + "trainer",
            base + "sweeps",
            base + "explorer?token=wrong",
            foreign,
        ):
            with pytest.raises(HTTPError) as refusal:
                urlopen(request)
            with refusal.value as response:
                assert response.code == 403
        page = visit(url)
        expect(page.locator(".status")).to_contain_text("Ready")
        assert page.url == base + "explorer"
        page.get_by_role("button", name="Step", exact=True).click()
        expect(page.locator(".status")).to_contain_text("Iteration 1 of")
        page.goto(base + "sweeps")
        expect(page.get_by_text("Sweep browser")).to_be_visible()
        page.close()
