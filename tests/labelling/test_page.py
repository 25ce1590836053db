import shutil

import pytest

from tests.labelling.conftest import TEXTS

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


def test_labelling_by_keyboard(page, serve, folder):
    def press(key, count):
        page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(count)
        return (folder / "h.qrels").read_text()

    served = serve()
    page.goto(served.url)
    expect(page.locator("#text")).to_have_text(TEXTS["t0"])
    assert page.locator("#picture img").evaluate("image => image.naturalWidth") == 120
    page.keyboard.press("7")
    assert press("2", "1 of 3 labelled") == "t0 0 red 2\n"
    expect(page.locator("#text")).to_have_text(TEXTS["t1"])
    assert page.title() == "Label pairs"
    assert press("u", "0 of 3 labelled") == ""
    assert press("1", "1 of 3 labelled") == "t0 0 red 1\n"
    assert press("s", "1 of 3 labelled, 1 skipped") == "t0 0 red 1\n"
    page.reload()
    expect(page.locator("#text")).to_have_text(TEXTS["t2"])
    press("0", "2 of 3 labelled, 1 skipped")
    page.get_by_text("Go back to the skipped pairs").click()
    page.get_by_role("button", name="2 Relevant").click()
    expect(page.get_by_text("No pairs are left")).to_be_visible()
    assert (folder / "h.qrels").read_text() == "t0 0 red 1\nt1 0 blue 2\nt2 0 red 0\n"
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_text("You can close this page")).to_be_visible()
    served.thread.join(30)
    assert not served.thread.is_alive()


def test_a_broken_image_can_only_be_skipped_and_a_lost_server_is_shown(page, serve, folder):
    served = serve([("t0", "broken"), ("t2", "red")])
    page.goto(served.url)
    expect(page.locator("#picture")).to_contain_text("cannot be shown")
    page.keyboard.press("2")
    page.keyboard.press("s")
    expect(page.locator("#count")).to_have_text("0 of 2 labelled, 1 skipped")
    served.finish()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    assert (folder / "h.qrels").read_text() == ""
