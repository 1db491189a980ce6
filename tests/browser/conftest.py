import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.person import BROWSER_FLAGS, Person

expect.set_options(timeout=90_000)


@pytest.fixture
def person(chromium, installation, pytestconfig):
    """Makes people, each with a browser of their own. With a name, they arrive by their login link."""
    people = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS) as browser,
    ):

        def arrive(name=None, *role, at=installation, **options):
            people.append(Person(browser, at.url, pytestconfig.getoption("--all"), **options))
            return people[-1].join(at.run("user", name, *role).strip()) if name else people[-1]

        yield arrive
        assert [error for one in people for error in one.errors] == []
