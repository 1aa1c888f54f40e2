"""A headless Chromium that opens reports from disk."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser")))
    # Ubuntu's chromium-browser is only a script that fails unless the snap is installed.
    path = next((each for each in found if not subprocess.run([each, "--version"]).returncode), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no working chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@contextmanager
def viewer(browser):
    """Opens a folder's report. It fails if the page has an error or asks for any other file."""
    contexts, faults = [], []

    def view(folder, width=1250, **device):
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 900}, **device))
        contexts[-1].set_default_timeout(45_000)
        page, address = contexts[-1].new_page(), (folder / "report.html").absolute().as_uri()
        own = (address, "data:", "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(address)
        assert not faults
        page.frames[-1].wait_for_selector("body[data-drawn]")
        return page

    yield view
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def view(browser):
    with viewer(browser) as view:
        yield view


@pytest.fixture(scope="module")
def shared_view(browser):
    """Like `view`, for a page that a module's tests share, since opening one takes seconds."""
    with viewer(browser) as view:
        yield view
