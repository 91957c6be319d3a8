"""The status page, in headless Chromium."""

import json
import shutil

import pytest

from tests.serve.support import events

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    # No name resolves, so that neither the page nor the browser can reach past loopback.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"
    for flag in "--headless", "--no-sandbox", "--disable-dev-shm-usage", *offline:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.implicitly_wait(30)
        yield browser


@pytest.mark.slow
def test_the_page_asks_for_the_token_shows_the_stream_and_tries_a_record(serve, browser, tmp_path):
    server = serve("--state", tmp_path, token="sesame")
    server.client.headers["Authorization"] = "Bearer sesame"
    assert "sesame" not in server.messages
    server.post("/learn", list(events(300)))
    server.post("/learn", [{"features": {MARKUP: MARKUP, "delay": 90}, "label": MARKUP}] * 20)
    server.post("/predict", {"id": "waits", "features": {}})

    def find(selector):
        return browser.find_element("css selector", selector)

    browser.get(server.url)
    find("#login:not([hidden]) input").send_keys("sesame\n")
    assert "1\nwaiting" in find("#counts:has(b)").text
    assert len(browser.find_elements("css selector", "#history polyline")) == 3
    assert f"{server.summary()['accuracy']:.2%}" in find("#figures").text
    assert MARKUP[:15] in find("#confusion").text and MARKUP in find("#telling").text

    find("#record").send_keys(json.dumps({MARKUP: MARKUP, "delay": 90}))
    find("#try button").click()
    assert find("#answer h3").text == f"Answer: {MARKUP}"
    assert "delay = 90" in find("#answer").text
    find("#record").clear()
    find("#record").send_keys(json.dumps({"delay": MARKUP}))
    find("#try button").click()
    assert MARKUP in find("#answer .problem").text

    assert browser.execute_script("return [document.images.length, document.title]") == [
        0,
        "stream-nb",
    ]
    assert [line for line in browser.get_log("browser") if line["source"] != "network"] == []
    assert server.summary()["predicted"] == 321


@pytest.mark.slow
def test_the_printed_address_opens_the_page(serve, browser, tmp_path):
    server = serve("--state", tmp_path)
    server.post("/learn", list(events(30)))
    browser.get(server.page)
    for _ in range(2):
        assert "30\nlearned" in browser.find_element("css selector", "#counts:has(b)").text
        assert server.own_token not in browser.current_url
        browser.refresh()
