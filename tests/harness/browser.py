"""The web view as a process, and a headless Chromium to look at it."""

import contextlib
import re
import shutil

from tests.harness.extender import COMMAND
from tests.harness.forking import ForkedProcess

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


def browser_path():
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


@contextlib.contextmanager
def running_ui(log, *flags, launcher=ForkedProcess):
    """Gives the process, with its `url`."""
    assert {"--kubeconfig", "--snapshot", "--sample"} & set(flags), "never use an ambient cluster"
    process = launcher([*COMMAND, "ui", "--port=0", "--no-open", *flags], log).start()
    try:
        found = process.wait_until(lambda: re.search(r"(http://\S+)/ in", log.read_text()), "the web view")
        process.url = found[1]
        yield process
    finally:
        process.kill()


@contextlib.contextmanager
def open_page():
    """Its `troubles` are script errors, dialogs, breaches of the security policy, and calls to other hosts.

    `asyncio.run` cannot be used within the block.
    """
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    # No name resolves, so the browser's own background calls go nowhere.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=browser_path(), args=offline) as browser,
    ):
        page = browser.new_page()
        page.troubles = troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and troubles.append(line.text))
        page.on("request", lambda call: call.url.startswith("http://127.0.0.1:") or troubles.append(call.url))
        yield page
