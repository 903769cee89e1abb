"""Participants' sessions: their trials and responses."""

from __future__ import annotations

__lazy_modules__ = ["thurstone.study.adaptive"]

import hashlib
import re
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from thurstone.io.database import write_checksum, write_transaction
from thurstone.study.adaptive import PairSelector
from thurstone.study.blocks import SetImages, schedule_block
from thurstone.study.config import MAX_SESSIONS, Study
from thurstone.study.messages import (
    PLACEHOLDER_PATTERN,
    RequestError,
    SessionState,
    StartRequest,
    StudyInfo,
    Trial,
    TrialResponse,
)
from thurstone.study.status import query_status
from thurstone.study.storage import open_study_database

MAX_STARTS_PER_MINUTE = 1_000
MAX_IMAGE_CACHE_BYTES = 256 * 2**20
_MIN_TOKEN_LENGTH = 32
# The page loads the images of the second trial while it shows the first.
_NUM_UPCOMING_TRIALS = 2


class _Session(NamedTuple):
    id: int
    observer: str
    num_answered: int


class SessionStore:
    """A study's sessions, in its database.

    Use it from one thread at a time. Each method runs inside `open_transaction`, and raises
    `RequestError` only before it has written anything.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.connection = open_study_database(study)
        self._rng = np.random.default_rng()
        self._sets = {stimulus_set.name: stimulus_set for stimulus_set in study.sets}
        self._start_times: deque[float] = deque(maxlen=MAX_STARTS_PER_MINUTE)
        (self._study_key,) = self.connection.execute("SELECT key FROM study").fetchone()

        self._stimulus_urls: dict[int, str] = {}
        self._stimulus_sizes: dict[int, tuple[int, int]] = {}
        self._instruction_urls: dict[str | None, str] = {}
        self._set_images = {name: SetImages() for name in self._sets}
        self._index_images()
        self._image_cache: dict[str, bytes] = {}
        self._num_cached_bytes = 0

        self._uncommitted_outcomes: list[tuple[PairSelector, int, int, bool]] = []
        self.pair_selectors: dict[str, PairSelector] = {}
        if study.num_adaptive_trials:
            self.pair_selectors = {name: self._create_selector(name) for name in self._sets}

    def close(self) -> None:
        """Closes the database."""
        self.connection.close()

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Commits the block's writes, and only then counts its responses in the pair selection."""
        self._uncommitted_outcomes.clear()
        with write_transaction(self.connection):
            yield
        for selector, left_id, right_id, left_chosen in self._uncommitted_outcomes:
            selector.record_outcome(left_id, right_id, left_chosen)

    def get_study_info(self) -> StudyInfo:
        """Returns the content of the first screen. Does not use the database."""
        study = self.study
        questions = {stimulus_set.question for stimulus_set in study.sets}
        return StudyInfo(
            key=self._study_key,
            question=questions.pop() if len(questions) == 1 else "",
            instructions=study.instructions,
            image_url=self._instruction_urls.get(None),
            num_trials=study.num_trials,
            num_blocks=len(study.sets),
            image_width=study.image_width,
            id_parameters=study.id_parameters,
            allows_repeated=study.allows_repeated,
            consent=study.consent,
            break_interval=study.break_interval,
            background_level=study.background_level,
            min_display_ms=study.min_display_ms,
            text=study.text,
        )

    def get_cached_image(self, key: str) -> bytes | None:
        """Returns the PNG that `key` identifies, if it is in memory. Does not use the database."""
        return self._image_cache.get(key)

    def read_image(self, key: str) -> bytes:
        """Returns the PNG that `key` identifies, and caches it up to `MAX_IMAGE_CACHE_BYTES`."""
        if png := self.get_cached_image(key):
            return png
        row = self.connection.execute("SELECT png FROM pictures WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such image.")
        (png,) = row
        if self._num_cached_bytes + len(png) <= MAX_IMAGE_CACHE_BYTES:
            self._image_cache[key] = png
            self._num_cached_bytes += len(png)
        return png

    def check_admission(self, participant: str) -> None:
        """Raises `RequestError` if `participant` may not start a session."""
        has_finished = self.connection.execute(
            "SELECT 1 FROM sessions WHERE observer = ? AND num_answered = num_trials",
            (_normalize_id(participant),),
        ).fetchone()
        if has_finished and not self.study.allows_repeated:
            message = "This id has completed the study."
            raise RequestError(HTTPStatus.FORBIDDEN, message, "already_finished")
        (num_sessions,) = self.connection.execute("SELECT count(*) FROM sessions").fetchone()
        if num_sessions >= MAX_SESSIONS or self._is_quota_reached():
            raise RequestError(HTTPStatus.FORBIDDEN, "This study is full.", "full")

    def start_session(self, request: StartRequest, token: str = "") -> SessionState:
        """Starts a session under the page's `token`, or else under a new one.

        A known token resumes its session, so a retry or a second tab starts no other. A known id
        does not, since an id does not authenticate anyone.
        """
        token = token or secrets.token_urlsafe(24)
        if len(token) < _MIN_TOKEN_LENGTH:
            message = f"A token takes at least {_MIN_TOKEN_LENGTH} characters, got {len(token)}."
            raise RequestError(HTTPStatus.BAD_REQUEST, message)
        query = "SELECT 1 FROM sessions WHERE token_hash = ?"
        if not self.connection.execute(query, (_hash_token(token),)).fetchone():
            self._insert_session(request, token)
        return msgspec.structs.replace(self.load_state(token), token=token)

    def load_state(self, token: str) -> SessionState:
        """Returns the session's next trials, or its completion code and redirect."""
        session = self._find_session(token)
        rows = self.connection.execute(
            "SELECT number, block, set_name, kind, left_id, right_id FROM trials "
            "WHERE session = ? AND number >= ? ORDER BY number LIMIT ?",
            (session.id, session.num_answered, _NUM_UPCOMING_TRIALS),
        ).fetchall()
        if not rows:
            participant = quote(session.observer, safe="")
            redirect = self.study.redirect_url.replace("{participant}", participant)
            return SessionState([], code=self.study.completion_code, redirect=redirect)

        upcoming = []
        for index, block_index, set_name, kind, *pair in rows:
            if pair[0] is None:
                pair = self.pair_selectors[set_name].take_pair()
                self.connection.execute(
                    "UPDATE trials SET left_id = ?, right_id = ? WHERE session = ? AND number = ?",
                    (*pair, session.id, index),
                )
            trial = Trial(
                index=index,
                block_index=block_index,
                stimulus_urls=[self._stimulus_urls[image_id] for image_id in pair],
                sizes=[self._stimulus_sizes[image_id] for image_id in pair],
                extent=self._set_images[set_name].extent,
                is_practice=kind == "practice",
                question=self._sets[set_name].question,
                instructions=self._sets[set_name].instructions,
                image_url=self._instruction_urls.get(set_name),
            )
            upcoming.append(trial)
        return SessionState(upcoming)

    def record_response(self, token: str, response: TrialResponse) -> SessionState:
        """Records the response to the session's next trial. One to an earlier trial is a retry."""
        session = self._find_session(token)
        if response.trial_index > min(session.num_answered, self.study.num_trials - 1):
            raise RequestError(HTTPStatus.CONFLICT, "That is not the session's next trial.")
        if response.trial_index == session.num_answered:
            self._write_response(session, response)
        return self.load_state(token)

    def _index_images(self) -> None:
        rows = self.connection.execute(
            "SELECT id, key, set_name, label, is_catch, source_width, source_height "
            "FROM pictures ORDER BY id"
        )
        for image_id, key, set_name, label, is_catch, width, height in rows:
            if label is None:
                self._instruction_urls[set_name] = f"picture/{key}"
                continue
            self._stimulus_urls[image_id] = f"picture/{key}"
            self._stimulus_sizes[image_id] = (width, height)
            images = self._set_images[set_name]
            (images.catch_ids if is_catch else images.stimulus_ids).append(image_id)
            images.extent = (max(images.extent[0], width), max(images.extent[1], height))

    def _insert_session(self, request: StartRequest, token: str) -> None:
        if self.study.consent and not request.has_consented:
            raise RequestError(HTTPStatus.FORBIDDEN, "This study needs the participant's consent.")
        now = time.time()
        self._check_start_rate(now)
        self.check_admission(request.participant)
        self._start_times.append(now)
        observer = _normalize_id(request.participant) or f"anonymous-{secrets.token_hex(5)}"
        consented_at = now if self.study.consent else None
        session_id = self.connection.execute(
            "INSERT INTO sessions "
            "(token_hash, observer, started_at, consented_at, num_trials, num_answered) "
            "VALUES (?, ?, ?, ?, ?, 0)",
            (_hash_token(token), observer, now, consented_at, self.study.num_trials),
        ).lastrowid

        rows: list[tuple] = []
        for block_index, set_index in enumerate(self._rng.permutation(len(self.study.sets))):
            set_name = self.study.sets[set_index].name
            for trial in schedule_block(self.study, self._set_images[set_name], self._rng):
                rows.append((session_id, len(rows), block_index, set_name, *trial))
        self.connection.executemany(
            "INSERT INTO trials "
            "(session, number, block, set_name, kind, left_id, right_id, left_correct) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            rows,
        )

    def _write_response(self, session: _Session, response: TrialResponse) -> None:
        left_chosen = response.side == "left"
        values = msgspec.structs.asdict(response)
        values |= {"left_chosen": left_chosen, "now": time.time(), "session": session.id}
        ((set_name, kind, left_id, right_id, left_correct),) = self.connection.execute(
            "UPDATE trials SET left_chosen = :left_chosen, rt_ms = :rt_ms, input = :input_device, "
            "shown_width = :image_width, scale_factor = :scale_factor, layout = :layout, "
            "answered_at = :now WHERE session = :session AND number = :trial_index "
            "RETURNING set_name, kind, left_id, right_id, left_correct",
            values,
        )
        write_checksum(self.connection, session.id, response.trial_index)
        is_catch_failure = kind == "catch" and left_chosen != left_correct
        self.connection.execute(
            "UPDATE sessions SET num_answered = num_answered + 1, "
            "num_practice_answered = num_practice_answered + ?, "
            "num_catch_answered = num_catch_answered + ?, "
            "num_catch_failures = num_catch_failures + ? WHERE id = ?",
            (kind == "practice", kind == "catch", is_catch_failure, session.id),
        )
        if self.pair_selectors and kind == "main":
            outcome = (self.pair_selectors[set_name], left_id, right_id, left_chosen)
            self._uncommitted_outcomes.append(outcome)

    def _create_selector(self, set_name: str) -> PairSelector:
        outcomes = self.connection.execute(
            "SELECT left_id, right_id, left_chosen FROM trials "
            "WHERE set_name = ? AND left_chosen IS NOT NULL AND kind = 'main'",
            (set_name,),
        )
        return PairSelector(self._set_images[set_name].stimulus_ids, outcomes)

    def _check_start_rate(self, now: float) -> None:
        is_window_full = len(self._start_times) == self._start_times.maxlen
        if is_window_full and now - self._start_times[0] < 60:
            raise RequestError(
                HTTPStatus.TOO_MANY_REQUESTS, "Too many people are starting at once."
            )

    def _is_quota_reached(self) -> bool:
        if self.study.quota is None:
            return False
        return query_status(self.connection).num_completed_participants >= self.study.quota

    def _find_session(self, token: str) -> _Session:
        row = self.connection.execute(
            "SELECT id, observer, num_answered FROM sessions WHERE token_hash = ?",
            (_hash_token(token),),
        ).fetchone()
        if row is None:
            raise RequestError(HTTPStatus.UNAUTHORIZED, "This study does not know your session.")
        return _Session(*row)


def _normalize_id(participant: str) -> str:
    """Returns the id without surrounding spaces, or "" for a recruiter's placeholder."""
    participant = participant.strip()
    return "" if re.search(PLACEHOLDER_PATTERN, participant) else participant


def _hash_token(token: str) -> bytes:
    """Databases are shared, so they store no usable token."""
    return hashlib.sha256(token.encode()).digest()
