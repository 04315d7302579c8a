"""The page, in a real browser."""

import dataclasses

import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def visit(browser, serve):
    """Opens a service's page, and afterwards checks that it kept to that service."""
    pages, faults = [], []
    expect.set_options(timeout=60_000)

    def open_page(client, **settings):
        page, home = browser.new_page(**settings), f"http://127.0.0.1:{client.port}/"
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        assert "default-src 'none'" in page.goto(home).headers["content-security-policy"]
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def test_the_page_classifies_and_explains_and_markup_stays_text(serve, visit, tiny_predictor):
    task = dataclasses.replace(tiny_predictor.task, labels=(MARKUP, "__proto__", "positive"))
    page = visit(serve(dataclasses.replace(tiny_predictor, task=task)), locale="en-GB")
    page.get_by_role("button", name="Classify").click()
    expect(page.get_by_role("alert")).to_have_text("Type a text first.")
    text = f"菜好棒 {MARKUP}"
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#reasons")).to_be_visible()
    confidence = tiny_predictor.probabilities(text).max()
    expect(page.locator("#confidence")).to_have_text(f"{confidence:.1%} confidence")
    assert page.locator("#segments").text_content() == text
    assert set(page.locator("#bars .name").all_text_contents()) == set(task.labels)
    assert page.locator("img").count() == 0
    expect(page.locator("#review")).to_be_hidden()


def test_the_page_asks_for_the_key_in_chinese_on_a_phone(serve, visit, pair_predictor):
    client = serve(pair_predictor, api_key="right-key", min_confidence=1)
    page = visit(client, locale="zh-CN", viewport={"width": 340, "height": 700}, is_mobile=True)
    page.get_by_label("API 密钥").fill("wrong-key")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("密钥不正确。")
    page.get_by_label("API 密钥").fill("right-key")
    page.keyboard.press("Enter")
    page.get_by_label("文本", exact=True).fill("菜好棒")
    page.get_by_label("第二段文本").fill("服务差")
    page.keyboard.press("Control+Enter")
    expected = pair_predictor.predict("菜好棒", "服务差").iloc[0]
    expect(page.locator("#label")).to_have_text(expected["predicted_label"])
    expect(page.get_by_text("需人工复核")).to_be_visible()
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 340
