import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.report.pages import CHINESE, GONE, IMAGE, SCRIPT

SPILLING_TEXT = """() => [...document.querySelectorAll('.card svg text')].filter(text => {
    const box = text.getBoundingClientRect(), card = text.closest('.card').getBoundingClientRect();
    return box.width && !text.closest('.scroll') && (box.left < card.left || box.right > card.right);
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser(binary, multiclass):  # Training comes first: Playwright keeps an event loop running.
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since a new tab costs more than most of them."""
    return browser.new_page()


@pytest.fixture
def opened(tab):
    """Opens a file. Gives the page, and everything it did besides showing itself."""
    events, addresses = [], []
    listeners = {
        "request": lambda request: request.url in addresses or events.append(request.url),
        "console": lambda message: events.append(message.text),
        "dialog": lambda dialog: (events.append(dialog.message), dialog.dismiss()),
    }

    def open_file(path, width=1280, scheme="light"):
        addresses.append(Path(path).as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(addresses[-1])
        return tab, events

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)


def report(folder):
    return folder.project.report_path("v1")


def test_nothing_leaves_the_page_and_names_stay_text(opened, binary):
    page, events = opened(report(binary))
    assert page.locator("script, img, i, iframe, [style], [onerror], [src]").count() == 0
    assert all(name in page.inner_text("body") for name in (SCRIPT, IMAGE, CHINESE, GONE))
    assert page.evaluate("document.querySelector('.answers').getBoundingClientRect().bottom") < 900
    assert events == []


def test_the_policy_would_stop_a_script(opened, binary, tmp_path):
    source = report(binary).read_text()
    (tmp_path / "page.html").write_text(
        source.replace("<main>", "<main><script>document.title = 'ran'</script>")
    )
    page, events = opened(tmp_path / "page.html")
    assert page.title() == "project v1"
    assert "Content Security Policy" in events[0]


def test_it_follows_the_colour_scheme(opened, binary):
    def background(scheme):
        page, _ = opened(report(binary), scheme=scheme)
        return page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")

    assert background("dark") < 50 and background("light") > 200


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_spills(opened, binary, multiclass, width):
    for folder in (binary, multiclass):
        page, _ = opened(report(folder), width)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SPILLING_TEXT) == []


def test_500_columns_fold_away(opened, folder):
    names = [f"a_long_name_from_the_warehouse_export_{number}" for number in range(500)]
    file = folder.write(
        "wide.parquet", pd.DataFrame(np.random.default_rng(0).normal(size=(60, 500)), columns=names)
    )
    page, _ = opened(folder.run("report", "--data", file)["report"])
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    assert not page.get_by_text(names[-1]).is_visible()
    page.get_by_text("All 500 rows").click()
    assert page.get_by_text(names[-1]).is_visible()


def test_table_rows_stay_low_on_a_phone(opened, binary):
    page, _ = opened(report(binary), 360)
    assert max(page.locator("tr").evaluate_all("rows => rows.map(row => row.offsetHeight)")) < 160
    assert page.evaluate("scrollY") == 0
