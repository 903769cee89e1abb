import contextlib
import io

import pytest
from PIL import Image
from starlette.testclient import TestClient

from thurstone.study.config import load_study
from thurstone.study.server import create_application
from thurstone.study.sessions import SessionStore


class StudyClient(TestClient):
    """A participant's requests to a study's application."""

    def __init__(self, sessions):
        super().__init__(create_application(sessions))
        self.sessions = sessions
        self._levels = {}

    def start_session(self, participant=""):
        return self.post("/start", json={"participant": participant, "consent": True}).json()

    def send_response(self, token, number, side="left", **overrides):
        body = {"number": number, "side": side, "ms": 700, "input": "key", "width": 600}
        return self.post("/answer", json=body | overrides, headers={"x-session": token})

    def read_level(self, url):
        if url not in self._levels:
            self._levels[url] = Image.open(io.BytesIO(self.get(url).content)).getpixel((0, 0))
        return self._levels[url]

    def run_session(self, participant="", max_trials=10**6, prefers_lighter=True):
        """Chooses by grey level. Returns the last state, and (block, left, right)s."""
        state = self.start_session(participant)
        token = state["token"]
        trials = []
        while state["upcoming"] and len(trials) < max_trials:
            trial = state["upcoming"][0]
            left, right = map(self.read_level, trial["pair"])
            trials.append((trial["block"], left, right))
            side = "left" if (left > right) == prefers_lighter else "right"
            state = self.send_response(token, trial["number"], side).json()
        return state, trials


@pytest.fixture
def create_stimuli(tmp_path):
    """Creates a directory of uniform grey images, each with its label as metadata too."""

    def create_directory(name="greys", levels=(40, 80, 120, 160)):
        directory = tmp_path / name
        directory.mkdir(parents=True)
        for level in levels:
            exif = Image.Exif()
            exif[270] = label = f"secret{level:03}"
            Image.new("L", (48, 36), level).save(directory / f"{label}.png", exif=exif)
        return directory

    return create_directory


@pytest.fixture
def open_client():
    """Serves a study in this process. The client's `sessions` is the server's store."""
    with contextlib.ExitStack() as stack:

        def serve_study(source, **overrides):
            sessions = SessionStore(load_study(source, **{"question": "Which?"} | overrides))
            stack.callback(sessions.close)
            return stack.enter_context(StudyClient(sessions))

        yield serve_study
