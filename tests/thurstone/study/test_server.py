import contextlib
import io
import json
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from study_server import serve_study

import thurstone
from thurstone.io.database import read_responses
from thurstone.study import http_limits, sessions


def test_sets_are_shuffled_blocks_of_all_pairs_on_random_sides(create_stimuli, open_client):
    create_stimuli("study/dark", (10, 20, 30))
    directory = create_stimuli("study/light", (200, 210, 220)).parent
    client = open_client(directory, repeats=2)
    client.sessions._rng = np.random.default_rng(0)
    runs = [client.run_session(f"p{index}")[1] for index in range(16)]
    for trials in runs:
        assert [block for block, *_ in trials] == [0] * 6 + [1] * 6
        assert len({left > 100 for _, left, _ in trials[:6]}) == 1
        assert set(Counter(frozenset(pair) for _, *pair in trials).values()) == {2}
    assert {trials[0][1] > 100 for trials in runs} == {True, False}
    assert 0.3 < np.mean([left > right for trials in runs for _, left, right in trials]) < 0.7
    dark, light = thurstone.read(directory / "responses.sqlite").groups()
    assert (dark.name, light.name, dark.num_observers) == ("dark", "light", 16)
    assert dark.wins().toarray().tolist() == [[0, 0, 0], [32, 0, 0], [32, 32, 0]]


def test_response_is_idempotent_and_only_for_next_trial_of_token(create_stimuli, open_client):
    directory = create_stimuli()
    client = open_client(directory, code="DONE")
    token, other = (client.start_session("same id")["token"] for _ in range(2))
    assert token != other
    with ThreadPoolExecutor(4) as pool:
        states = list(pool.map(lambda _: client.send_response(token, 0, "right").json(), range(8)))
    assert client.send_response(token, 0, "left").json() == states[0] == states[-1]
    assert "DONE" not in str(states) + client.get("/welcome").text
    attempts = [(token, 2), (token, 6), (other, 1), ("unknown", 0), ("", 0)]
    statuses = [client.send_response(*attempt).status_code for attempt in attempts]
    assert statuses == [409, 409, 409, 401, 401]
    assert read_responses(directory / "responses.sqlite").left_chosen.tolist() == [0]
    assert client.get("/state", headers={"x-session": token}).json() == states[0]


@pytest.mark.parametrize(
    "fields",
    [{"ms": -1}, {"ms": 1.5}, {"ms": 10**30}, {"side": ["left"]}, {"input": "=1"}, {"width": None}],
)
def test_malformed_response_is_rejected(create_stimuli, open_client, fields):
    client = open_client(create_stimuli())
    assert client.send_response(client.start_session()["token"], 0, **fields).status_code == 400


def test_invalid_large_and_frequent_requests_are_rejected(create_stimuli, open_client, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_STARTS_PER_MINUTE", 3)
    client = open_client(create_stimuli())

    def post_start(content):
        headers = {"content-type": "application/json"}
        return client.post("/start", content=content, headers=headers).status_code

    ids = [b'"\\ud800"', b'"\xff"', b'"a\\n"', b"1", b'"%s"' % (b"x" * 129)]
    bodies = [b"[" * 2000, b"\xff", b"[]", *(b'{"participant": %s}' % value for value in ids)]
    assert set(map(post_start, bodies)) == {400}
    assert post_start(iter([b" " * 999] * 3)) == 413
    assert client.post("/start", content=b"{}").status_code == 415
    assert [post_start(b"{}") for _ in range(4)] == [200, 200, 200, 429]


def test_server_exposes_no_label_and_no_other_file(create_stimuli, open_client):
    client = open_client(create_stimuli())
    state = client.start_session()
    for path in ["/", "/welcome", *state["upcoming"][0]["pair"]]:
        response = client.get(path)
        assert b"secret" not in response.content + str(response.headers).encode()
    assert "secret" not in str(state)
    names = ["secret040.png", "responses.sqlite", "1", "%2e%2e%2fresponses.sqlite"]
    paths = [f"/{prefix}{name}" for prefix in ("", "picture/") for name in names]
    assert {client.get(path).status_code for path in paths} == {404}


def test_failed_commit_is_not_acknowledged_and_retry_counts(create_stimuli, open_client):
    client = open_client(create_stimuli(), adaptive=3)
    database = client.sessions.study.database
    client.sessions.connection.execute("PRAGMA busy_timeout = 10")
    token = client.start_session()["token"]
    with contextlib.closing(sqlite3.connect(database)) as reader:
        reader.executescript("BEGIN; SELECT * FROM trials")
        assert client.send_response(token, 0).status_code == 503
    assert client.send_response(token, 0, "right").status_code == 200
    assert read_responses(database).left_chosen.tolist() == [0]
    assert client.sessions.pair_selectors[""]._wins.sum() == 1


def test_start_with_known_token_resumes_and_needs_consent(create_stimuli, open_client):
    client = open_client(create_stimuli(), consent="Do you agree?")

    def post_start(token, **body):
        return client.post("/start", json=body, headers={"x-session": token})

    token = "0123456789abcdef" * 3
    assert post_start(token).status_code == 403
    assert post_start("short", consent=True).status_code == 400
    assert post_start(token, consent=True).json() == post_start(token, consent=True).json()
    assert client.sessions.connection.execute("SELECT count(*) FROM sessions").fetchone() == (1,)


def test_quota_counts_finished_ids_and_lets_running_sessions_finish(create_stimuli, open_client):
    client = open_client(create_stimuli(levels=(1, 2)), quota=2)
    token = client.start_session("slow")["token"]
    client.run_session("a")
    assert client.start_session(" a ")["textKey"] == "already_finished"
    client.run_session("b")
    assert client.start_session("c")["textKey"] == "full"
    assert client.post("/admission", json={}).json()["textKey"] == "full"
    assert client.send_response(token, 0).json()["upcoming"] == []


def test_placeholder_does_not_become_an_id(create_stimuli, open_client):
    client = open_client(create_stimuli(levels=(1, 2)))
    for placeholder in ["{{%PROLIFIC_PID%}}", "{%PROLIFIC_PID%}", "%SURVEY_CODE%", "${workerId}"]:
        client.run_session(placeholder)
    observers = thurstone.read(client.sessions.study.database).observers
    assert [name[:10] for name in observers] == ["anonymous-"] * 4


@pytest.mark.parametrize("design", [{"repeats": 1}, {"adaptive": 3}])
def test_practice_and_catch_trials_are_scored_but_not_scaled(
    create_stimuli, open_client, run_command, design
):
    directory = create_stimuli("study/main", (100, 110, 120)).parent
    black, white = sorted(create_stimuli("study/catch", (0, 255)).iterdir())
    client = open_client(directory, practice=2, catch=(white, black), **design)
    client.sessions._rng = np.random.default_rng(0)
    database = client.sessions.study.database
    assert "Responses: 0" in run_command("status", database)[1]
    runs = [client.run_session(f"p{index}", prefers_lighter=index > 0)[1] for index in range(12)]
    is_catch = np.isin(np.array(runs)[..., 1], [0, 255])
    assert is_catch.sum(axis=1).tolist() == [1] * 12
    assert is_catch.any(axis=0).tolist() == [False] * 2 + [True] * 4
    assert set(np.array(runs)[is_catch, 1]) == {0, 255}

    data = thurstone.read(database)
    assert (data.num_trials, len(data.labels), data.group_names) == (36, 3, ("main",))
    assert "1 of those counted failed a catch trial" in data.reading[0]
    for selector in client.sessions.pair_selectors.values():
        assert selector._wins.sum() == 36
    status = json.loads(run_command("status", database, "--json")[1])
    expected = {"num_finished": 12, "num_responses": 36, "catch_failures": {"p0": 1}}
    assert {key: status[key] for key in expected} == expected
    assert "1 of 12 failed\n  p0: 1 failed" in run_command("status", database)[1]
    assert "36 of 36" in run_command("export", database, "--recover")[2]


def test_headers_over_the_limit_are_rejected(create_stimuli, open_client):
    client = open_client(create_stimuli())
    assert client.get("/", headers={"x-padding": "a" * 16_000}).status_code == 200
    assert client.get("/", headers={"x-padding": "a" * 40_000}).status_code == 431
    assert client.get("/?" + "a" * 17_000).status_code == 431


@pytest.mark.parametrize(
    "request_bytes", [b"", b"GET / HT", b"GET /welcome HTTP/1.1\r\nHost: a\r\n\r\nGET / HT"]
)
def test_idle_connection_is_closed(create_stimuli, monkeypatch, request_bytes):
    monkeypatch.setattr(http_limits, "IDLE_TIMEOUT_S", 0.2)
    with serve_study(create_stimuli()) as server:
        address = ("127.0.0.1", urlsplit(server.url).port)
        # This timeout is shorter than the keep-alive timeout, and raises if the server waits.
        with socket.create_connection(address, timeout=12) as connection:
            connection.sendall(request_bytes)
            with connection.makefile("rb") as stream:
                assert stream.read()[:12] in (b"", b"HTTP/1.1 200")


def test_adaptive_pairs_connect_stimuli_and_converge_to_neighbours(create_stimuli, open_client):
    directory = create_stimuli(levels=range(10, 130, 10))
    client = open_client(directory, adaptive=12)
    mean_distances = []
    for _ in range(10):
        _, trials = client.run_session()
        mean_distances.append(np.mean([abs(left - right) for _, left, right in trials]))
        # Lets the background task refresh the batch, for at most a minute.
        selector = client.sessions.pair_selectors[""]
        for _ in range(6000):
            if selector._num_taken < len(selector._batch):
                break
            time.sleep(0.01)
    # Random pairs are 43 levels apart on average.
    assert np.mean(mean_distances[-4:]) < 34
    assert len(thurstone.read(directory / "responses.sqlite").groups()) == 1


@pytest.mark.parametrize(("cache_bytes", "expected_status"), [(2**20, 200), (0, 404)])
def test_image_is_cached_only_within_the_size_limit(
    create_stimuli, open_client, monkeypatch, cache_bytes, expected_status
):
    monkeypatch.setattr(sessions, "MAX_IMAGE_CACHE_BYTES", cache_bytes)
    client = open_client(create_stimuli())
    url = client.start_session()["upcoming"][0]["pair"][0]
    first_response = client.get(url)
    assert first_response.content.startswith(b"\x89PNG")
    client.sessions.connection.execute("UPDATE pictures SET key = id")
    second_response = client.get(url)
    assert second_response.status_code == expected_status
    assert (second_response.content == first_response.content) == (expected_status == 200)


def test_resized_image_has_the_requested_size_up_to_the_limit(create_stimuli, open_client):
    client = open_client(create_stimuli())
    url = client.start_session()["upcoming"][0]["pair"][0]
    for path, expected_size in {"7/90": (7, 90), "999999/1": (4096, 1)}.items():
        image = Image.open(io.BytesIO(client.get(f"{url}/{path}").content))
        assert (image.size, image.getextrema()) == (expected_size, (client.read_level(url),) * 2)
    for path in ("0/5", "5/-1", "5/1.5", "²/5", "9" * 5000 + "/5"):
        assert client.get(f"{url}/{path}").status_code == 400
    assert client.get("/picture/unknown/5/5").status_code == 404
