"""A headless Chromium, and the status page in it."""

import json
import os
import shutil
import time
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support import missing, wait_until

# It leads to loopback, but to the browser it is an insecure origin, as a node's name would be.
FAR_HOST = "node.test"

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {FAR_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
)

_ROWS = """
const heads = [...document.querySelectorAll(`#${arguments[0]} th`)].map((th) => th.textContent);
const whole = (td) => td.querySelector(".name")?.title ?? td.textContent;
return [...document.querySelectorAll(`#${arguments[0]} tbody tr:not(.problem)`)].map((tr) =>
  Object.fromEntries([...tr.cells].map((td, i) => [heads[i], whole(td)])));
"""


@contextmanager
def run_browser(folder):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        missing("Chromium and its driver: tools/install-system-packages test")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in *_FLAGS, *as_root, f"--user-data-dir={folder}":
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        started.get("about:blank")
        yield started


def until(is_so):
    """Each question costs the browser some time, which the nodes need more."""
    wait_until(lambda: is_so() or time.sleep(0.1))


class Page:
    """Each reading is one script, so a refresh cannot come in the middle of it."""

    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def open(self, url, keys=None):
        self.browser.get(url)
        if keys:
            self.sign_in(keys)
        until(lambda: self.rows("nodes"))

    def sign_in(self, keys):
        until(self.asks_for_key)
        for field in "access", "secret":
            self.run("document.getElementById(arguments[0]).select()", field)
            text = keys[f"HEADRACE_{field.upper()}_KEY"]
            self.browser.execute_cdp_cmd("Input.insertText", {"text": text})
        self.click("#sign-in button")

    def asks_for_key(self):
        return self.run("return document.getElementById('sign-in').checkVisibility()")

    def click(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()

    def choose(self, menu, value):
        Select(self.browser.find_element(By.ID, menu)).select_by_value(value)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def rows(self, section):
        return self.run(_ROWS, section)

    def row(self, section, **cells):
        """Waits for one that has those cells."""
        found = []

        def is_there():
            found[:] = [row for row in self.rows(section) if cells.items() <= row.items()]
            return found

        until(is_there)
        return found[0]

    def network(self):
        """All that the browser has noted of its requests since this was last asked."""
        events = (
            json.loads(one["message"])["message"] for one in self.browser.get_log("performance")
        )
        return [event["params"] for event in events if event["method"].startswith("Network.")]

    def complaints(self):
        """The console's since this was last asked, but for requests that failed."""
        return [
            one["message"] for one in self.browser.get_log("browser") if one["source"] != "network"
        ]
