"""The study's page and the report in Chromium and Firefox, with mocks of the recruiters."""

import contextlib
import html
import io
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy.special import ndtr, ndtri
from study_server import serve_study

import thurstone
from thurstone.io.color import decode_srgb
from thurstone.io.database import read_responses
from thurstone.study.config import load_study
from thurstone.study.messages import StartRequest, TrialResponse
from thurstone.study.sessions import SessionStore
from thurstone.study.status import read_status

pytestmark = pytest.mark.slow

TIMEOUT_S = 60
PHONE, ROTATED_PHONE, LAPTOP = (390, 844), (844, 390), (1366, 768)
# Each image holds a white disc of `DISC_PIXELS`.
MIXED_SIZES = [(600, 800), (400, 1200), (900, 200)]
DISC_PIXELS = 100
MARKUP = '<img src=x onerror="document.title=1">'

# The trial's geometry in CSS pixels. A disc's width is measured from its area.
GEOMETRY_SCRIPT = """() => {
  const measureStimulus = (element) => {
    const { left, top, right, bottom, width, height } = element.getBoundingClientRect();
    const [columns, rows] = [Math.round(width), Math.round(height)];
    const context = new OffscreenCanvas(columns, rows).getContext("2d");
    context.drawImage(element, 0, 0, columns, rows);
    const levels = context.getImageData(0, 0, columns, rows).data;
    const area = levels.filter((level, index) => index % 4 === 0 && level > 160).length;
    return { left, top, right, bottom, disc: 2 * Math.sqrt(area / Math.PI) };
  };
  const { scrollWidth, scrollHeight } = document.documentElement;
  return {
    stimuli: [...document.querySelectorAll("[data-url]")].map(measureStimulus),
    viewport: [innerWidth, innerHeight],
    scrolls: scrollWidth > innerWidth || scrollHeight > innerHeight || scrollY > 0,
    top: document.getElementById("question").getBoundingClientRect().bottom,
    bottom: document.querySelector("footer").getBoundingClientRect().top,
  };
}"""

# A simulated observer that sees only the pixels. Its JND is 40 grey levels, and each pair
# gets the noise samples in turn.
OBSERVER_SCRIPT = """async (noiseSamples) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const readLevel = (image) => {
    context.drawImage(image, 0, 0);
    return context.getImageData(0, 0, 1, 1).data[0];
  };
  const pair = document.getElementById("pair");
  const numPairs = 6;
  for (let index = 0; index < numPairs * noiseSamples.length; index++) {
    const noise = noiseSamples[Math.floor(index / numPairs)];
    while (pair.dataset.trial !== String(index)) {
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
    const [left, right] = [...pair.querySelectorAll("[data-url]")].map(readLevel);
    const choosesLighter = Math.abs(left - right) / 40 + noise > 0;
    pair.children[left > right === choosesLighter ? 0 : 1].click();
  }
}"""


class RecruiterHandler(BaseHTTPRequestHandler):
    """Records the requests that complete a submission, and frames a page as MTurk does."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/frame":
            attributes = " ".join(f'{name}="{html.escape(text)}"' for name, text in query.items())
            self.send_page(f'<body style="margin: 0"><iframe frameborder="0" {attributes}>')
        else:
            self.record_request(url.path, query)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.record_request(self.path, {name: text for name, (text,) in parse_qs(body).items()})

    def record_request(self, path, fields):
        self.server.requests.append((self.command, path, fields))
        self.send_page("Recorded")

    def send_page(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<!doctype html><link rel="icon" href="data:,">{body}'.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def recruiter():
    with ThreadingHTTPServer(("127.0.0.1", 0), RecruiterHandler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def chromium():
    # The headless shell is the same engine, without the cost of the browser's own interface.
    names = ["chromium-headless-shell", "chromium", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=1000 * TIMEOUT_S)
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def shared_page(chromium):
    """One tab for most tests. Each study has its own key in the tab's storage."""
    return chromium.new_context().new_page()


@pytest.fixture
def page(shared_page):
    shared_page.set_viewport_size({"width": 480, "height": 400})
    yield shared_page
    shared_page.unroute_all(behavior="ignoreErrors")
    shared_page.goto("about:blank")


@pytest.fixture
def firefox(tmp_path):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("Firefox is not installed")
    # Spare processes would double the cost of starting.
    preferences = {"dom.ipc.processPrelaunch.enabled": False, "fission.autostart": False}
    driver = Marionette(
        bin=path, port=0, headless=True, prefs=preferences, gecko_log=str(tmp_path / "gecko.log")
    )
    try:
        driver.start_session()
        driver.timeout.implicit = TIMEOUT_S
        yield driver
    finally:
        driver.cleanup()


@pytest.fixture
def start_server():
    with contextlib.ExitStack() as stack:
        yield lambda source, **overrides: stack.enter_context(serve_study(source, **overrides))


@pytest.fixture
def create_greys(tmp_path):
    def create_directory(levels=(100, 180), name="greys"):
        directory = tmp_path / name
        directory.mkdir(parents=True)
        for index, level in enumerate(levels):
            Image.new("L", (48, 36), level).save(directory / f"grey{index}.png")
        return directory

    return create_directory


@pytest.fixture
def mixed_study(tmp_path, start_server):
    for index, (width, height) in enumerate(MIXED_SIZES):
        rows, columns = np.indices((height, width))
        is_disc = np.hypot(rows - height / 2, columns - width / 2) < DISC_PIXELS / 2
        Image.fromarray(255 * is_disc.astype("u1")).save(tmp_path / f"{index}.png")
    return start_server(tmp_path, instructions="A long text.\n" * 60, repeats=3)


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def wait_for_trial(page, index):
    """Returns the URLs of the trial's stimuli."""
    expect(page.locator("#pair")).to_have_attribute("data-trial", str(index))
    return [element.get_attribute("data-url") for element in page.locator("[data-url]").all()]


def answer_trials(page, *indices):
    for index in indices:
        wait_for_trial(page, index)
        page.locator(".cell").first.click()


def check_geometry(geometry, viewport):
    """Asserts that both stimuli are whole and apart, and returns the discs' widths."""
    assert (tuple(geometry["viewport"]), geometry["scrolls"]) == (viewport, False)
    first, second = geometry["stimuli"]
    for box in (first, second):
        assert 0 <= box["left"] < box["right"] <= viewport[0]
        assert 0 < geometry["top"] <= box["top"] < box["bottom"] <= geometry["bottom"] < viewport[1]
    if viewport == PHONE:
        assert first["bottom"] < second["top"]
    else:
        assert first["right"] < second["left"]
    return [first["disc"], second["disc"]]


def check_recorded_scales(server, disc_widths):
    """Asserts that the three trials of each viewport have one scale, which the discs confirm."""
    table = read_responses(server.sessions.study.database)
    assert table.layout.tolist() == ["vertical"] * 3 + ["horizontal"] * 6
    assert table.left_chosen.tolist() == [0, 1, 1] * 3
    scales = table.scale_factor.to_numpy()
    assert np.ptp(scales.reshape(3, 3), axis=1).tolist() == [0, 0, 0]
    # The tallest image fills most of the height that the viewport has for it.
    assert (scales[::3] * 1200 > 0.75 * np.array([844 / 2, 390, 768])).all()
    np.testing.assert_allclose(np.transpose(disc_widths), [DISC_PIXELS * scales] * 2, atol=1.5)


def test_chromium_shows_both_images_whole_at_one_scale(page, mixed_study):
    page.goto(mixed_study.url)
    expect(page.get_by_role("button")).to_be_enabled()
    page.keyboard.press("Space")
    page.wait_for_function("() => scrollY > 0")
    assert read_status(mixed_study.sessions.study.database).num_sessions == 0
    press_button(page, "Start")
    disc_widths = []
    for index, viewport in enumerate([PHONE] * 3 + [ROTATED_PHONE] * 3 + [LAPTOP] * 3):
        wait_for_trial(page, index)
        if index % 3 == 0:
            # The window changes while the trial is visible.
            previous = page.query_selector(".cell")
            page.set_viewport_size({"width": viewport[0], "height": viewport[1]})
            previous.wait_for_element_state("hidden")
            wait_for_trial(page, index)
        disc_widths.append(check_geometry(page.evaluate(GEOMETRY_SCRIPT), viewport))
        if index % 3 == 0:
            page.keyboard.press("ArrowDown" if viewport == PHONE else "ArrowRight")
        else:
            page.locator("[data-url]").first.click()
    expect(page.locator("#heading")).to_have_text("Thank you")
    check_recorded_scales(mixed_study, disc_widths)


def test_firefox_shows_both_images_whole_at_one_scale(firefox, mixed_study, recruiter):
    # Firefox's window cannot be as narrow as a phone, so a frame is the viewport.
    firefox.set_window_rect(width=1400, height=1000)
    frame_query = urlencode({"src": mixed_study.url, "width": 480, "height": 400})
    firefox.navigate(f"{recruiter.url}/frame?{frame_query}")
    firefox.switch_to_frame(0)
    firefox.find_element(By.CSS_SELECTOR, "button:enabled").click()
    disc_widths = []
    for index, viewport in enumerate([PHONE] * 3 + [ROTATED_PHONE] * 3 + [LAPTOP] * 3):
        selector = f'[data-trial="{index}"] [data-url]'
        stimulus = firefox.find_element(By.CSS_SELECTOR, selector)
        if index % 3 == 0:
            firefox.execute_script("arguments[0].id = 'outdated'", [stimulus])
            firefox.switch_to_frame()
            resize_script = "[frame.width, frame.height] = arguments"
            firefox.execute_script(
                f"const frame = document.querySelector('iframe'); {resize_script}", viewport
            )
            firefox.switch_to_frame(0)
            Wait(firefox, TIMEOUT_S).until(
                lambda _: firefox.execute_script("return !document.getElementById('outdated')")
            )
            stimulus = firefox.find_element(By.CSS_SELECTOR, selector)
        geometry = firefox.execute_script(f"return ({GEOMETRY_SCRIPT})()", sandbox=None)
        disc_widths.append(check_geometry(geometry, viewport))
        if index % 3 == 0:
            key = Keys.ARROW_DOWN if viewport == PHONE else Keys.ARROW_RIGHT
            firefox.actions.sequence("key", "keyboard").key_down(key).key_up(key).perform()
        else:
            stimulus.click()
    firefox.find_element(By.XPATH, "//button[text()='Next participant']")
    check_recorded_scales(mixed_study, disc_widths)


def test_analysis_recovers_scale_of_scripted_observers(page, create_greys, start_server):
    directory = create_greys([100, 120, 160, 180])
    server = start_server(directory, repeats=4, code="C0DE", width=48)
    # Normal quantiles make the proportions accurate with few trials, in any order of the pairs.
    noise_samples = ndtri((np.arange(8) + 0.5) / 8).reshape(2, 4).tolist()
    for index, noise in enumerate(noise_samples):
        page.goto(f"{server.url}?PROLIFIC_PID=p{index}")
        press_button(page, "Start")
        page.evaluate(OBSERVER_SCRIPT, noise)
        expect(page.locator("#code")).to_have_text("C0DE")
    data = thurstone.read(directory / "responses.sqlite")
    assert (data.num_observers, data.num_trials) == (2, 48)
    np.testing.assert_allclose(thurstone.fit(data).scale, [-1, -0.5, 0.5, 1], atol=0.2)


def add_canvas_noise(route):
    """Makes the worker's canvases return noise, as protections against fingerprinting do."""
    patch = """OffscreenCanvasRenderingContext2D.prototype.getImageData = (x, y, width, height) =>
      new ImageData(new Uint8ClampedArray(4 * width * height).map((_, i) => i % 251), width);
    """
    route.fulfill(content_type="text/javascript", body=patch + route.fetch().text())


def test_screen_shows_luminance_of_checkerboard_at_any_size(chromium, tmp_path, start_server):
    checkerboard = 255 * (np.indices((300, 400)).sum(axis=0) % 2)
    for name in ("a.png", "b.png"):
        Image.fromarray(checkerboard.astype("u1")).save(tmp_path / name)
    server = start_server(tmp_path, width=200)
    # The browser would reduce the image, enlarge it and fit it to the window.
    cases = [(1, 600, False), (3, 600, False), (1.25, 333, False), (1, 600, True), (3, 600, True)]
    for pixel_ratio, window_width, has_canvas_noise in cases:
        is_phone = window_width < 600
        page = chromium.new_page(
            viewport={"width": window_width, "height": 301},
            device_scale_factor=pixel_ratio,
            has_touch=is_phone,
        )
        if has_canvas_noise:
            page.route("**/resampler.js", add_canvas_noise)
        page.goto(server.url)
        expect(page.locator("#hint")).to_contain_text("Tap" if is_phone else "arrow key")
        press_button(page, "Start")
        wait_for_trial(page, 0)
        screenshot = Image.open(io.BytesIO(page.locator("[data-url]").last.screenshot()))
        levels = np.asarray(screenshot.convert("L"))[4:-4, 4:-4]
        assert decode_srgb(levels / 255).mean() == pytest.approx(0.5, abs=0.01), pixel_ratio
        assert page.locator("img[data-url]").count() == 2 * has_canvas_noise
        page.close()


def test_session_survives_reload_lost_reply_and_restart(page, create_greys, recruiter):
    directory = create_greys([100, 120, 160, 180])
    settings = {"question": MARKUP, "instructions": MARKUP, "width": 200}
    page = page.context.new_page()
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    with serve_study(directory, **settings) as server:
        port = urlsplit(server.url).port
        url = f"{server.url}?participant=<b>"
        page.goto(url)
        expect(page.locator("#heading")).to_have_text(MARKUP)
        expect(page.locator("#text")).to_have_text(MARKUP)
        press_button(page, "Start")
        wait_for_trial(page, 0)
        box = page.locator("[data-url]").first.bounding_box()
        assert (box["width"], box["height"]) == (200, 150)
        page.wait_for_timeout(400)
        page.keyboard.press("ArrowRight")

        pair = wait_for_trial(page, 1)
        page.reload()
        assert wait_for_trial(page, 1) == pair
        page.route("**/answer", lambda route: (route.fetch(), route.abort()), times=1)
        answer_trials(page, 1)
        wait_for_trial(page, 2)

    page.keyboard.press("j")
    expect(page.locator("#waiting")).to_be_visible()
    # The redirect may change on resuming.
    redirect = recruiter.url + "/done?id={participant}"
    with serve_study(directory, port, redirect=redirect, **settings):
        pair = wait_for_trial(page, 3)
        expect(page.locator("#waiting")).to_be_hidden()
        assert all(requested.startswith(server.url) for requested in requested_urls)
        page.close()
        page = page.context.new_page()
        page.goto(url)
        assert wait_for_trial(page, 3) == pair
        for index in (3, 4, 5):
            wait_for_trial(page, index)
            page.keyboard.press("f")
        expect(page).to_have_url(f"{recruiter.url}/done?id=%3Cb%3E")
        page.close()
    table = read_responses(directory / "responses.sqlite")
    assert table.left_chosen.tolist() == [0, 1, 0, 1, 1, 1]
    assert table.input.tolist() == ["key", "click", "key", "key", "key", "key"]
    assert (set(table.observer), set(table.shown_width)) == ({"<b>"}, {200})
    assert table.rt_ms[0] >= 400


def test_anonymous_observer_resumes_after_lost_start_and_error_page(page, create_greys):
    directory = create_greys()
    with serve_study(directory, repeats=2) as server:
        page.route("**/start", lambda route: (route.fetch(), route.abort()), times=1)
        page.goto(server.url)
        press_button(page, "Start")
        answer_trials(page, 0)
        wait_for_trial(page, 1)
    page.evaluate("location.reload()")
    page.wait_for_function("() => location.protocol !== 'http:'")
    with serve_study(directory, urlsplit(server.url).port, repeats=2):
        page.goto(f"{server.url}?reopened")
        answer_trials(page, 1)
        press_button(page, "Next participant")
        expect(page.get_by_role("button")).to_have_text("Start")
    status = read_status(directory / "responses.sqlite")
    assert (status.num_sessions, status.num_responses) == (1, 2)


def test_hanging_server_shows_message_and_tabs_share_a_session(page, create_greys, start_server):
    server = start_server(create_greys(), repeats=2)
    second_tab = page.context.new_page()
    for tab in (page, second_tab):
        tab.goto(f"{server.url}?PROLIFIC_PID=p1")
        expect(tab.get_by_role("button")).to_be_enabled()
    held_routes = []
    page.route("**/answer", lambda route: held_routes.append(route), times=1)
    press_button(page, "Start")
    answer_trials(page, 0)
    expect(page.locator("#waiting")).to_be_visible()
    held_routes[0].continue_()
    wait_for_trial(page, 1)
    press_button(second_tab, "Start")
    answer_trials(second_tab, 1)
    answer_trials(page, 1)
    for tab in (page, second_tab):
        expect(tab.locator("#heading")).to_have_text("Thank you")
    second_tab.close()
    status = read_status(server.sessions.study.database)
    assert (status.num_sessions, status.num_responses) == (1, 2)


def test_input_is_ignored_until_minimum_display_time(page, create_greys, start_server):
    server = start_server(create_greys(), repeats=2, min_display_ms=None)
    page.goto(server.url)
    # Clicks whatever is on the screen every 20 ms, which includes any double click.
    page.evaluate("""() => setInterval(() => {
      document.querySelector(".cell")?.click();
      [...document.querySelectorAll("button")].find((b) => b.textContent === "Start")?.click();
    }, 20)""")
    expect(page.locator("#heading")).to_have_text("Thank you")
    response_times = read_responses(server.sessions.study.database).rt_ms
    assert (len(response_times), response_times.min() >= 350) == (2, True)


def test_consent_practice_break_quota_and_translation(page, create_greys, start_server):
    path = create_greys() / "study.toml"
    path.write_text(f"""
        consent = '{MARKUP}'
        practice = 1
        repeats = 2
        break_every = 2
        background = 20
        quota = 1
        language = "nl"
        [text]
        title = '</title>{MARKUP} $language'
        agree = "<b>Ja</b>"
        progress = "{{number}} van {{total}}"
        continue = "Verder"
        full = "Vol"
    """)
    server = start_server(path)
    database = server.sessions.study.database
    page.goto(f"{server.url}?participant=a")
    expect(page.locator("#text")).to_have_text(MARKUP)
    assert page.title() == f"</title>{MARKUP} $language"
    assert page.locator("html").get_attribute("lang") == "nl"
    press_button(page, "I do not agree")
    expect(page.locator("#text")).to_contain_text("nothing was stored")
    assert read_status(database).num_sessions == 0

    page.reload()
    press_button(page, "<b>Ja</b>")
    press_button(page, "Start")
    expect(page.locator("#count")).to_have_text("1 van 3 · Practice")
    expect(page.locator("html")).to_have_css("background-color", "rgb(20, 20, 20)")
    expect(page.locator("#question")).to_have_css("color", "rgb(255, 255, 255)")
    for index, text in enumerate(["That was the practice", "Continue when you are ready"]):
        answer_trials(page, index)
        expect(page.locator("#text")).to_contain_text(text)
        press_button(page, "Verder")
    answer_trials(page, 2)
    expect(page.locator("#heading")).to_have_text("Thank you")
    table = read_responses(database)
    assert table.trial.tolist() == [2, 3]
    assert (table.consented_at < table.answered_at).all()
    page.goto(f"{server.url}?participant=b")
    expect(page.locator("#text")).to_have_text("Vol")


@pytest.mark.parametrize(
    ("query", "completion_path", "observer"),
    [
        (
            "PROLIFIC_PID=5f3a9c0d1e2b4a6978c1d2e3&STUDY_ID=s&SESSION_ID=t",
            "/submissions/complete?cc=C1A2B3",
            "5f3a9c0d1e2b4a6978c1d2e3",
        ),
        (
            "id=30039",
            "/webstudy_credit.aspx?experiment_id=12&credit_token=4e48&survey_code={participant}",
            "30039",
        ),
        ("PROLIFIC_PID={{%PROLIFIC_PID%}}&id=%SURVEY_CODE%", "/done?cc=1", "anonymous-"),
    ],
    ids=["prolific", "sona", "placeholders"],
)
def test_completion_redirects_to_recruiter(
    page, create_greys, start_server, recruiter, query, completion_path, observer
):
    server = start_server(create_greys(), redirect=recruiter.url + completion_path)
    page.goto(f"{server.url}?{query}")
    press_button(page, "Start")
    answer_trials(page, 0)
    expect(page).to_have_url(recruiter.url + completion_path.format(participant=observer))
    assert [method for method, *_ in recruiter.requests] == ["GET"]
    assert read_responses(server.sessions.study.database).observer[0].startswith(observer)
    if observer == "anonymous-":
        page.goto(f"{server.url}?{query}")
        expect(page.get_by_role("button")).to_have_text("Start")


def test_mturk_previews_and_then_posts_assignment(page, create_greys, start_server, recruiter):
    server = start_server(create_greys(), code="C0DE")

    def open_hit(**parameters):
        source = f"{server.url}?{urlencode({'hitId': 'H1'} | parameters)}"
        page.goto(f"{recruiter.url}/frame?{urlencode({'src': source, 'height': 380})}")
        return page.frame_locator("iframe")

    frame = open_hit(assignmentId="ASSIGNMENT_ID_NOT_AVAILABLE")
    expect(frame.locator("#hint")).to_contain_text("This is a preview")
    expect(frame.get_by_role("button")).to_have_count(0)

    frame = open_hit(assignmentId="A1", workerId="W1", turkSubmitTo="javascript://x/%0Avoid(0)")
    press_button(frame, "Start")
    answer_trials(frame, 0)
    expect(frame.locator("#code")).to_have_text("C0DE")
    expect(frame.get_by_role("button")).to_have_count(0)

    frame = open_hit(assignmentId="A1", workerId="W1", turkSubmitTo=f"{recruiter.url}/")
    press_button(frame, "Submit")
    expect(frame.locator("body")).to_have_text("Recorded")
    fields = {"assignmentId": "A1", "participant": "W1", "code": "C0DE"}
    assert recruiter.requests == [("POST", "/mturk/externalSubmit", fields)]
    assert read_status(server.sessions.study.database).num_sessions == 1


def write_simulated_responses(study):
    """Four observers, of whom the first returns for one more trial, prefer higher indices."""
    rng = np.random.default_rng(0)
    with contextlib.closing(SessionStore(study)) as store, store.open_transaction():
        query = "SELECT 'picture/' || key, substr(label, 5) + 0 FROM pictures"
        values = dict(store.connection.execute(query))
        for name, num_trials in [("a", 1), *((name, study.num_trials) for name in "abcd")]:
            state = store.start_session(StartRequest(name))
            token = state.token
            for index in range(num_trials):
                left, right = map(values.get, state.upcoming[0].stimulus_urls)
                side = "left" if rng.random() < ndtr(0.6 * (left - right)) else "right"
                response = TrialResponse(
                    trial_index=index, side=side, rt_ms=900, input_device="key", image_width=48
                )
                state = store.record_response(token, response)


def test_report_states_result_with_each_sets_images_on_phone_and_in_print(
    page, create_greys, tmp_path
):
    create_greys(range(10, 60, 10), "sets/dark")
    directory = create_greys(range(210, 260, 10), "sets/light").parent
    study = load_study(directory, question=MARKUP, repeats=10)
    write_simulated_responses(study)
    analysis = thurstone.analyse(thurstone.read(study.database))
    analysis.report(tmp_path / "report.html", stimuli=directory / "dark")

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    ndl = analysis.results["dark"].summary.ndl.estimate
    result = f"“grey4” scored highest and “grey0” lowest. The scale spans about {ndl:.2f} "
    expect(page.locator(".result").first).to_contain_text(result)
    expect(page.locator("body")).to_contain_text("Sessions: 5, of which 1 repeated (left out)")
    levels = page.locator("img").evaluate_all("""(images) => images.map((image) => {
      const context = new OffscreenCanvas(1, 1).getContext("2d");
      context.drawImage(image, 0, 0);
      return image.clientHeight > 40 && context.getImageData(0, 0, 1, 1).data[0];
    })""")
    assert levels == [50, 40, 30, 20, 10, 250, 240, 230, 220, 210]

    # An A4 page is about 720 CSS pixels wide between its margins.
    for media, width in [("print", 720), ("screen", 390), ("screen", 1366)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 844})
        is_unreadable = """(element) =>
          element.getBoundingClientRect().right > innerWidth ||
          (element.matches("td, th") && element.scrollWidth > element.clientWidth + 1) ||
          parseFloat(getComputedStyle(element).fontSize) < 12"""
        script = f"(all) => all.filter({is_unreadable}).map((element) => element.outerHTML)"
        assert page.locator("body *").evaluate_all(script) == [], (media, width)
