"""An admin's view of projects and tokens."""

import pytest
from playwright.sync_api import expect

import skerry
from tests.support.browser import button, check_view


def test_the_owner_makes_a_project_and_a_token_and_revokes_it(page, visit, service, tmp_path):
    page.expects_refusals = True
    visit("view=projects")
    button(page, "New project").click()
    page.get_by_label("Name of the project").fill("orchards")
    page.get_by_label("Folders").fill("/")
    button(page, "Save").click()
    expect(page.get_by_text("outside SKERRY_MEDIA_ROOTS")).to_be_visible()
    page.get_by_label("Folders").fill(f"{tmp_path}\n")
    page.get_by_label("Highest priority").fill("3")
    button(page, "Save").click()
    page.get_by_label("Name of the token").fill("picker")
    page.get_by_label("Project", exact=True).select_option("orchards")
    page.get_by_label("Role").select_option("admin")
    button(page, "Make token").click()

    secret = page.get_by_label("New token").inner_text()
    picker = skerry.Client(service.url, secret)
    limits = picker.project.limits()
    assert (limits.name, limits.roots, limits.max_priority) == ("orchards", [str(tmp_path)], 3)
    expect(button(page, "Revoke picker")).to_be_visible()
    check_view(page, "projects")

    visit("view=projects", secret)
    expect(page.locator("td.lead")).to_have_text(["orchards", "picker"])
    expect(button(page, "Change orchards")).to_have_count(0)
    button(page, "Revoke picker").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    with pytest.raises(skerry.AccessError):
        picker.jobs()
