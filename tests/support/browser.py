"""Headless Chromium, with every complaint and request that a page makes written down."""

import shutil
from contextlib import contextmanager

import pytest

PHONE, DESKTOP = 360, 1280
HOSTILE = '<script>document.title="run"</script><img src=x onerror="document.title=\'run\'">'


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def visiting(browser, url, width=DESKTOP):
    """The page, its console errors, and the addresses that it asked for."""
    page = browser.new_page(viewport={"width": width, "height": 800})
    errors, requests = [], []
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(url)
        yield page, errors, requests
    finally:
        page.close()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
