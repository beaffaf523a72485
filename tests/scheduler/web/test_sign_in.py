"""The link of `skerry up` is exchanged for a token of the browser's own."""

import httpx
import pytest
from playwright.sync_api import expect

from skerry.scheduler.api.tokens import link_token
from skerry.schema.settings import Settings
from skerry.storage import tokens
from tests.support.browser import button, check_view


def kept(page):
    return page.evaluate("localStorage.getItem('skerry-token')")


def expect_signed_in(page):
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()


@pytest.fixture
def settings(service, tmp_path):
    """Those of another `skerry up` on the same database, whose link can expire alone."""
    return Settings(home=tmp_path, database_url=f"sqlite:///{service.home / 'skerry.db'}")


def test_a_browser_outlasts_its_link_until_it_signs_out(page, visit, database, settings):
    page.expects_refusals = True
    with link_token(settings) as link:
        visit("", link)
        expect_signed_in(page)
    own = kept(page)
    page.reload()

    expect_signed_in(page)
    assert tokens.find(database, link) is None
    assert tokens.find(database, own).name.startswith("browser-")
    with link_token(settings) as newer:
        visit("view=workers", newer)
        expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    assert kept(page) == own
    with page.expect_response("**/v1/session"):
        button(page, "Sign out").click()
    assert tokens.find(database, own) is None
    visit("", link)
    expect(page.get_by_role("alert").first).to_contain_text("expired")
    check_view(page, "sign-in")


def test_an_old_link_leaves_a_good_token_and_still_leads_to_its_view(page, visit, reader):
    page.expects_refusals = True
    visit("", reader)
    expect_signed_in(page)

    visit("view=workers", "skerry_of_an_earlier_run")

    expect(page.get_by_text("you are still signed in")).to_be_visible()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    assert kept(page) == reader


def test_no_other_token_is_exchanged_or_revoked(service, database, reader, request):
    namesake = tokens.create(database, "link-namesake", role="admin")
    request.addfinalizer(lambda: tokens.revoke(database, "link-namesake"))

    for secret, status in [(service.token, 409), (namesake, 409), (reader, 403)]:
        with httpx.Client(headers={"Authorization": f"Bearer {secret}"}, trust_env=False) as http:
            for method in ("POST", "DELETE"):
                assert http.request(method, f"{service.url}/v1/session").status_code == status
