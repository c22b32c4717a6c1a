"""One Chromium process for every browser test."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_NAMES = "chromium", "chromium-browser", "google-chrome"
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]


@pytest.fixture(scope="session")
def browser():
    executable_path = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if executable_path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=executable_path, args=CHROMIUM_ARGUMENTS
        )
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A 1280×800 page in its own context. An uncaught script error fails the test."""
    script_errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.on("weberror", lambda web_error: script_errors.append(web_error.error))
        yield context.new_page()
    assert not script_errors
