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


def opened(browser, report, width=1280, **options):
    """The page, and everything it did besides showing itself."""
    page, events, address = (
        browser.new_page(viewport={"width": width, "height": 800}, **options),
        [],
        Path(report).as_uri(),
    )
    page.on("request", lambda request: request.url == address or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.goto(address)
    return page, events


def test_nothing_leaves_the_page_and_names_stay_text(browser, binary):
    page, events = opened(browser, binary.run("report")["report"])
    assert page.locator("script, img, i, iframe, [style], [onerror], [src]").count() == 0
    assert all(name in page.inner_text("body") for name in (SCRIPT, IMAGE, CHINESE, GONE))
    assert page.evaluate("document.querySelector('.answers').getBoundingClientRect().bottom") < 900
    assert events == []


def test_the_policy_would_stop_a_script(browser, binary, tmp_path):
    source = Path(binary.run("report")["report"]).read_text()
    (tmp_path / "page.html").write_text(
        source.replace("<main>", "<main><script>document.title = 'ran'</script>")
    )
    page, events = opened(browser, tmp_path / "page.html")
    assert page.title() == "project v1"
    assert "Content Security Policy" in events[0]


def test_it_follows_the_colour_scheme(browser, binary):
    def background(scheme):
        page, _ = opened(browser, binary.run("report")["report"], color_scheme=scheme)
        return page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")

    assert background("dark") < 50 and background("light") > 200


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_spills(browser, binary, multiclass, width):
    for folder in (binary, multiclass):
        page, _ = opened(browser, folder.run("report")["report"], width)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SPILLING_TEXT) == []


def test_500_columns_fold_away(browser, folder):
    names = [f"a_long_name_from_the_warehouse_export_{number}" for number in range(500)]
    file = folder.write(
        "wide.parquet", pd.DataFrame(np.random.default_rng(0).normal(size=(60, 500)), columns=names)
    )
    page, _ = opened(browser, folder.run("report", "--data", file)["report"])
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    assert not page.get_by_text(names[-1]).is_visible()
    page.get_by_text("All 500 rows").click()
    assert page.get_by_text(names[-1]).is_visible()
