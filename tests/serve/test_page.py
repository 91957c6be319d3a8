"""The status page, in headless Chromium."""

import json
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

import stream_nb as nb
from tests.serve.support import events, eventually

MARKUP = "<img src=x onerror=document.title=1>"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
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


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        script = "const node = document.querySelector(arguments[0]);"
        return self.run(script + "return node?.checkVisibility() ? node.innerText : ''", selector)

    def shows(self, selector, text):
        eventually(lambda: text in self.text(selector))

    def try_record(self, text):
        self.find("#record").clear()
        self.find("#record").send_keys(text)
        assert not self.text("#answer")
        self.find("#try button").click()

    def use_width(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def overflowing(self):
        return self.run(
            "return [...document.querySelectorAll('html, section, dl, th, td, pre')]"
            ".filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.innerText)"
        )


@pytest.fixture
def page(browser):
    """No test may leave an error of the script, or a breach of the policy, in the console."""
    (page := Page(browser)).use_width(1280)
    yield page
    browser.get("about:blank")
    assert [line for line in browser.get_log("browser") if line["source"] != "network"] == []


def test_the_page_asks_for_the_token_shows_the_stream_and_tries_a_record(serve, page, tmp_path):
    server = serve("--state", tmp_path, "--positive", "late", "--threshold", "0.01", token="sesame")
    server.client.headers["Authorization"] = "Bearer sesame"
    assert "sesame" not in server.messages
    server.post("/learn", list(events(300)))
    server.post("/learn", [{"features": {MARKUP: MARKUP, "delay": 90}, "label": MARKUP}] * 20)
    server.post("/predict", {"id": "waits", "features": {}})

    page.browser.get(server.url)
    page.shows("#health", "needs its token")
    page.find("#token").send_keys("s\u0113same\n")
    page.shows("#health", "That token was refused")
    page.find("#token").send_keys("sesame\n")
    page.shows("#counts", "1\nwaiting")
    page.browser.refresh()
    page.shows("#counts", "0\nrefused")
    assert page.find("#history polyline.accuracy")
    assert f"{server.summary()['accuracy']:.2%}" in page.text("#figures")
    assert MARKUP in page.text("#mistakes") and MARKUP in page.text("#classes")

    page.find("#try button").click()  # on the example
    page.shows("#answer", "Answer: ")
    page.try_record(json.dumps({"features": {"delay": 1, "colour": "red"}}))
    page.shows("#answer", "Why late and not on time")
    assert "reaches the threshold of 1%" in page.text("#answer")
    assert "colour" in page.text("#answer .problem")
    page.try_record(json.dumps({MARKUP: MARKUP, "delay": 90}))
    page.shows("#answer", f"Answer: {MARKUP}")
    assert "delay = 90" in page.text("#answer")
    page.try_record(json.dumps({"delay": MARKUP}))
    page.shows("#answer .problem", MARKUP)
    page.try_record("delay: 3")
    page.shows("#answer .problem", "A record is one JSON object")

    assert page.run("return document.images.length") == 0
    assert server.summary()["predicted"] == 321


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_new_server_offers_requests_that_work_and_shows_a_refused_one(serve, page, tmp_path):
    server = serve("--state", tmp_path, "--text", "it's", "--hold-labels", "--max-age", "1h")
    page.browser.get(server.page)
    page.shows("#start", "/learn")
    assert server.own_token not in page.browser.current_url and not page.text("#counts")
    for command in page.run("return [...document.querySelectorAll('pre')].map(x => x.innerText)"):
        subprocess.run(f"{command} --fail -s --noproxy '*'", shell=True, check=True)
    page.shows("#counts", "1\nheld")
    assert "1 label came" in page.text("#health") and not page.text("#start")
    server.client.post("/label", json={"id": 1, MARKUP: 2})
    page.shows("#refusal", MARKUP)
    assert "Requests are being refused" in page.text("#health")


def test_figures_are_called_stale_while_the_server_hangs_or_is_dead(serve, page, tmp_path):
    server = serve("--state", tmp_path)
    server.post("/learn", list(events(30)))
    page.browser.get(server.page)
    page.shows("#health", "Healthy")
    server.process.send_signal(signal.SIGSTOP)
    page.shows("#health", "These figures are stale: they are from")
    server.process.send_signal(signal.SIGCONT)
    page.shows("#health", "Healthy")
    server.stop(kill=True)
    page.shows("#health", "These figures are stale")
    page.try_record('{"delay": 3}')
    page.shows("#answer", "The server does not answer")
    assert "30\nlearned" in page.text("#counts") and "1\nunanswered" in page.text("#counts")


def test_a_replica_shows_its_model_and_a_reload_that_fails(serve, page, tmp_path):
    path = tmp_path / "model.arrow"
    nb.run([event["features"] | {"y": event["label"]} for event in events(30)], "y").model.save(
        path
    )
    page.browser.get(serve("--model", path, "--reload").page)
    page.shows("#health", "This model was saved")
    assert str(path) in page.text("#headline") and "/predict" in page.text("#start")
    path.write_bytes(b"ARROW1 and no more")
    page.shows("#health", "The latest model cannot be loaded")


@pytest.mark.parametrize("classes", [4, 30])
def test_long_names_are_whole_on_a_phone_and_a_selection_stays(serve, page, tmp_path, classes):
    server, site = serve("--state", tmp_path), "https://shop.example/" + "long" * 20
    names = [f"a_long_name_that_many_of_the_classes_begin_with_{n}" for n in range(classes)]
    records = [{"features": {"url": f"{site}/{y[-2:]}"}, "label": y} for y in names] * 3
    server.post("/learn", records)
    page.use_width(390)
    page.browser.get(server.page)
    page.shows("#mistakes", names[1])
    page.find("#try button").click()
    page.shows("#answer", site)
    page.find("#wanted").send_keys(names[-1][-7:])
    page.shows("#classes", f"1 of {classes} classes match")
    assert f"{site}/{names[-1][-2:]}" in page.text("#classes")
    assert page.overflowing() == []

    page.run("getSelection().selectAllChildren(document.querySelector('#counts b'))")
    server.post("/learn", records)
    page.shows("#history", f"{2 * len(records)} labels")
    assert page.run("return getSelection().toString()") == str(len(records))
    page.run("getSelection().removeAllRanges()")
    page.shows("#counts", f"{2 * len(records)}\nevents")


def test_an_alarm_is_shown_with_its_picture_and_what_to_do(serve, page, tmp_path):
    server, site = serve("--state", tmp_path / "it's mine"), "https://shop.example/" + "long/" * 7

    def teach(start, count, **changes):
        records = list(events(count, start))
        for record in records:
            record["features"] = {"delay": record["features"]["delay"]} | changes
            record["features"].setdefault(MARKUP, site + random.Random(-record["id"]).choice("xy"))
        server.post("/learn", records)

    teach(0, 8000)
    teach(8000, 1500, **{MARKUP: None})
    page.use_width(390)
    page.browser.get(server.page)
    page.shows("#health", "1 alarm")
    (alarm,) = server.summary()["alarms"]
    assert MARKUP in page.text(".alarm h2") and alarm["message"][1:] in page.text(".alarm")
    assert re.search(r"/x\s+\d\d%\s+0%.*missing\s+0%\s+100%", page.text(".alarm table"), re.S)
    assert "/y" in page.text(".alarm table") and "Feature delay" in page.text("#distributions")
    assert page.overflowing() == []
    assert "shop.example" not in server.client.get("/summary").text
    command = page.text(".alarm pre")

    teach(9500, 3000)
    page.shows("#ended", MARKUP)
    assert "Healthy" in page.text("#health") and not page.text("#alarms")
    assert page.text("#ended pre") == command and page.text("#versions tbody")
    assert server.stop() == 0
    subprocess.run([sys.executable, "-m", "stream_nb", *shlex.split(command)[1:]], check=True)
    assert 0 < sum(nb.load(tmp_path / "it's mine").class_counts.values()) <= 8000
