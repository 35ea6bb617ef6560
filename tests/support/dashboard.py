"""A running `wherry dashboard`, and a headless browser to look at it."""

import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from .commands import WHERRY

PATIENCE_MS = 60_000
NOWHERE_ELSE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def dashboard(kubeconfig, *flags, env=None):
    """Its link."""
    command = [*WHERRY, "dashboard", f"--kubeconfig={kubeconfig}", "--no-open", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@contextmanager
def browser_of(chromium):
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=[NOWHERE_ELSE]) as browser,
    ):
        yield browser


@contextmanager
def page_at(browser, link, **settings):
    """It fails if a script throws, or the page asks for anything but the dashboard."""
    faults, asked = [], []
    with browser.new_context(viewport={"width": 1440, "height": 900}, **settings) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(link)
        yield page
    assert not faults
    assert [url for url in asked if not url.startswith(link)] == []
