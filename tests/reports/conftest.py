import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
# Ordinary words and numbers that are on two lines. Text to copy and users' file names may break anywhere,
# and the confusion matrix shortens its names.
BROKEN_WORDS = r"""() => {
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), broken = [];
    for (let text; (text = texts.nextNode()); ) {
        if (text.parentElement.closest("pre, svg, #mistakes small, #confusion") || text.data.match(/\S{40}/)) continue;
        for (const word of text.data.matchAll(/[\w.]+/g)) {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    """Opens a page, by default on a phone. It may neither fail nor ask for anything but its own file."""
    problems, pages = [], []

    def open_page(path, *, desktop=False):
        screen = DESKTOP if desktop else PHONE
        pages.append(page := browser.new_page(**screen))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.route("http*://**/*", lambda route: problems.append(route.request.url) or route.abort())
        page.goto(Path(path).absolute().as_uri())
        page.wait_for_function("[...document.querySelectorAll('.plot, #scatter')].every((plot) => plot.data)")
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["viewport"]["width"]
        assert page.evaluate(BROKEN_WORDS) == []
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
