"""The page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.tags import Tags
from bert_tf.artifacts.target import Ordinal, Regression, SingleLabel
from tests import support

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 320, "height": 480}, "is_mobile": True}


@pytest.fixture
def visit(browser, serve):
    """Opens a service's page, and afterwards checks that it kept to that service.

    The page's `posts` lists the routes that it has posted to.
    """
    pages, faults = [], []
    expect.set_options(timeout=60_000)

    def open_page(client, **settings):
        page, home = browser.new_page(**settings), f"http://127.0.0.1:{client.port}/"
        pages.append(page)
        page.posts, page.held = [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        page.on("request", lambda sent: sent.post_data and page.posts.append(sent.url[len(home) :]))
        assert "default-src 'none'" in page.goto(home).headers["content-security-policy"]
        return page

    yield open_page
    for page in pages:
        for route in page.held:
            route.abort()
        page.close()
    assert faults == []


def ask(page, button="#predict", text="菜好棒"):
    page.fill("#text", text)
    page.click(button)


def hold_predictions(page):
    page.route("**/predict", lambda route: page.held.append(route))


def fits(page):
    return page.locator("html").evaluate("root => root.scrollWidth") <= page.viewport_size["width"]


def test_a_real_explanation_marks_the_unread_part(serve, visit, tiny_predictor):
    page = visit(serve(), locale="en-GB")
    read, unread = "<b>菜好棒</b>" + "今天的" * 9, "，服务差"
    with page.expect_response("**/explain", timeout=120_000) as answered:
        ask(page, "#explain", read + unread)
    *others, last = answered.value.json()["segments"][0]
    assert last == {"text": unread, "score": 0, "read": False} and all(x["read"] for x in others)
    expect(page.locator("#segments s")).to_have_text([unread])
    expect(page.get_by_text("longer than the model reads")).to_be_visible()
    expect(page.locator("#label")).to_have_text(tiny_predictor.predict(read)["predicted_label"][0])
    assert page.locator("#segments").text_content() == read + unread

    ask(page, "#explain")
    expect(page.locator("#segments")).to_have_text("菜好棒")
    expect(page.locator("#unread")).to_be_hidden()


def test_ten_classes_all_show_and_markup_stays_text(serve, visit, stand_in):
    labels = (MARKUP, "__proto__", *"abcdefgh")
    page = visit(serve(stand_in(SingleLabel(labels), [0.9996] + [0.00004] * 9)))
    ask(page, "#explain", f"好 {MARKUP}")
    expect(page.locator("#segments")).to_have_text(f"好 {MARKUP}")
    expect(page.locator(".bars .name:visible")).to_have_text(list(labels))
    expect(page.locator("#label")).to_have_text(MARKUP)
    expect(page.locator("#remarks")).to_have_text(">99.9% confidence")
    expect(page.locator("#review")).to_be_hidden()
    assert page.locator("img").count() == 0


def test_of_65_tags_the_given_lead_and_any_can_be_seen_and_explained(serve, visit, stand_in):
    labels = tuple(f"组织关系-很长的事件名称{n}" for n in range(65))
    # Its own threshold gives tag 7, and withholds the likelier tag 3.
    target = Tags(labels, thresholds=tuple(0.2 if n == 7 else 0.5 for n in range(65)))
    outputs = [{3: 0.4, 7: 0.3, 60: 0.9}.get(n, 0.001) for n in range(65)]
    page = visit(serve(stand_in(target, outputs)), **PHONE)
    ask(page, "#explain")
    expect(page.locator("#label .tag")).to_have_text([labels[60], labels[7]])
    expect(page.locator(".bars .name:visible")).to_have_text([labels[n] for n in (60, 7, 3, 0, 1)])
    expect(page.locator("#segments span")).to_have_attribute("title", "60.000")
    page.get_by_label("Explain for").select_option(labels[3])
    expect(page.locator("#segments span")).to_have_attribute("title", "3.000")
    page.get_by_role("button", name="Show all 65").click()
    expect(page.locator(".bars .name:visible")).to_have_count(65)
    assert fits(page)


def test_each_of_19_columns_has_a_row_and_the_doubtful_are_marked(serve, visit, stand_in):
    names = [f"location_distance_from_business_district_{n}" for n in range(18)]
    aspects = [SingleLabel(("-2", "1"), column=name) for name in names]
    target = SeveralColumns.of([*aspects, Ordinal(("5", "3", "1"), column="0")])
    page = visit(
        serve(stand_in(target, [0.1, 0.9] * 18 + [0.35, 0.25, 0.4]), min_confidence=0.8), **PHONE
    )
    ask(page, "#explain")
    expect(page.locator(".column .name")).to_have_text([*names, "0"])
    expect(page.locator(".column .labels")).to_have_text(["1"] * 18 + ["3"])
    expect(page.locator(".low")).to_have_text(["25.0%"])
    expect(page.locator("#review")).to_be_visible()
    expect(page.locator("#segments")).to_be_in_viewport()
    page.get_by_label("Explain for").select_option(label="0: 1")
    expect(page.locator("#segments span")).to_have_attribute("title", "38.000")
    page.locator("summary").last.click()
    expect(page.locator(".bars .name:visible")).to_have_text(["5", "3", "1"])  # In their order.
    expect(page.locator(".given .name:visible")).to_have_text("3")
    expect(page.get_by_text("25.0% confidence · expected value 2.9")).to_be_visible()
    assert fits(page)


def test_a_number_has_no_confidence_and_a_restart_may_change_the_kind(serve, visit, stand_in):
    page = visit(serve(stand_in(Regression(), [1234.5678])))
    ask(page, "#explain")
    expect(page.get_by_text("raises the number")).to_be_visible()
    expect(page.locator("#answer")).to_have_text("1,234.57 predicted value", use_inner_text=True)
    expect(page.locator("#choice")).to_be_hidden()

    other = serve(stand_in(Tags(("a", "b"), may_have_none=True), [0.1, 0.2]))
    page.route("**/model", lambda route: route.fulfill(json=other.get("/model").json()))
    reply = other.post("/predict", json={"text": "好"}).json()
    page.route("**/predict", lambda route: route.fulfill(json=reply))
    ask(page)
    expect(page.locator("#label")).to_have_text("No tag")
    expect(page.locator(".bars .share")).to_have_text(["20.0%", "10.0%"])


def test_an_edit_takes_away_the_answer_and_the_request_in_hand(serve, visit, stand_in):
    page = visit(serve(stand_in()))
    ask(page, "#explain")
    expect(page.locator("#reasons")).to_be_visible()
    page.fill("#text", "差")
    expect(page.locator("#answer:visible, #reasons:visible")).to_have_count(0)

    hold_predictions(page)
    with page.expect_request("**/predict"):
        ask(page)
    with page.expect_event("requestfailed"):
        page.fill("#text", "太差了")
    expect(page.locator("#answer:visible, #working:visible, #problem:visible")).to_have_count(0)


def test_a_hung_service_shows_work_can_be_cancelled_and_is_given_up(serve, visit, stand_in):
    page = visit(serve(stand_in()))
    page.clock.install()
    hold_predictions(page)
    with page.expect_request("**/predict"):
        ask(page)
    expect(page.get_by_role("status")).to_contain_text("Working…")
    with page.expect_event("requestfailed"):
        page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#working:visible, #problem:visible")).to_have_count(0)

    ask(page)
    page.clock.fast_forward(30_000)
    expect(page.get_by_role("alert")).to_contain_text("no answer in 30 seconds")
    expect(page.get_by_role("status")).to_be_hidden()

    page.route("**/model", lambda route: route.abort(), times=1)
    page.reload()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#text")).to_be_focused()


def test_an_export_says_why_it_cannot_explain(serve, visit, stand_in):
    page = visit(serve(support.with_backend(stand_in(), classifier=None)))
    expect(page.get_by_text("An export cannot explain")).to_be_visible()
    expect(page.locator("#explain")).to_be_hidden()


def test_nothing_is_sent_while_a_text_is_empty_or_being_composed(serve, visit, stand_in):
    page = visit(serve(stand_in(pair=True)), locale="zh-CN")
    ask(page, text=" ")
    expect(page.get_by_role("alert")).to_have_text("请先输入文本。")
    ask(page)
    expect(page.get_by_role("alert")).to_contain_text("请输入第二段")
    expect(page.get_by_label("第二段文本")).to_be_focused()

    page.keyboard.insert_text("很好吃")
    typing = {"text": "zhen de", "selectionStart": 7, "selectionEnd": 7}
    page.context.new_cdp_session(page).send("Input.imeSetComposition", typing)
    page.keyboard.press("Control+Enter")
    as_safari_does = {"key": "Enter", "metaKey": True, "keyCode": 229}
    page.dispatch_event("#text-b", "keydown", as_safari_does)
    assert page.locator("#working:visible, #answer:visible").count() == 0 and page.posts == []

    page.keyboard.insert_text("真的")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#label")).to_have_text("positive")
    assert page.posts == ["predict"]

    ask(page, text="http://t.cn/abc")
    expect(page.get_by_role("alert")).to_contain_text("没有剩余内容")


def test_on_a_phone_the_key_is_asked_for_and_the_answer_comes_into_view(serve, visit, stand_in):
    client = serve(stand_in(pair=True), api_key="right-key", min_confidence=1)
    page = visit(client, locale="zh-CN", **PHONE)
    key = page.get_by_label("API 密钥")
    expect(key).to_be_focused()
    for typed, message in [("Bearer right-key", "不要带“Bearer”"), ("wrong-key", "密钥不正确。")]:
        key.fill(typed)
        page.get_by_role("button", name="继续").click()
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(key).to_be_focused()
    key.fill(" right-key ")
    page.keyboard.press("Enter")
    page.get_by_label("第二段文本").fill("服务差")
    ask(page)
    expect(page.locator("#answer")).to_be_in_viewport(ratio=0.99)
    expect(page.get_by_text("需人工复核")).to_be_visible()
    assert fits(page)


def test_both_languages_have_the_same_words():
    script = (support.ROOT / "bert_tf/service/page.js").read_text("utf-8")
    english, chinese = script[: script.index("\n};")].split("\n  zh: {")
    assert re.findall(r"^ {4,}(\w+):", english, re.M) == re.findall(r"^ {4,}(\w+):", chinese, re.M)
