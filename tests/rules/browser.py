"""Headless Chromium, for the tests of pictures and pages."""

import shutil
from contextlib import contextmanager

import pytest

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """Give a function that opens a file, and checks that it asks for nothing and says nothing."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        context = browser.new_context(offline=True)

        def show(path):
            page, events = context.new_page(), []
            for kind in ("console", "pageerror", "dialog", "popup"):
                page.on(kind, lambda event: events.append(str(event)))
            page.on("request", lambda request: events.append(request.url))
            page.goto(path.as_uri())
            assert page.locator("script, img, iframe, parsererror").count() == 0
            assert events == [path.as_uri()]
            return page

        yield show
        browser.close()
