"""A study's database: resuming, export, damage and recovery."""

import contextlib
import errno
import io
import os
import shutil
import sqlite3
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import thurstone
from thurstone.io.database import (
    TABLE_SCHEMAS,
    DamagedDatabaseError,
    open_database,
    read_responses,
    read_sets,
    recover_responses,
    write_checksum,
    write_transaction,
)
from thurstone.study.config import load_study
from thurstone.study.messages import StartRequest, TrialResponse
from thurstone.study.sessions import SessionStore

PAGE_BYTES = 4096


def execute_script(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def database(create_stimuli):
    """The file of a study with 900 responses."""
    study = load_study(create_stimuli(), question="Which?", repeats=15)
    with contextlib.closing(SessionStore(study)) as store, write_transaction(store.connection):
        for observer_index in range(10):
            token = store.start_session(StartRequest(f"p{observer_index}")).token
            for index in range(study.num_trials):
                response = TrialResponse(
                    trial_index=index,
                    side="left" if index % 3 else "right",
                    rt_ms=500 + index,
                    input_device="key",
                    image_width=600,
                    scale_factor=12.3,
                    layout="horizontal",
                )
                store.record_response(token, response)
    return study.database


@pytest.fixture
def version_1_study(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_v1.zip"), tmp_path)
    return tmp_path / "greys"


def test_version_1_database_opens_and_resumes(version_1_study, open_client, tmp_path):
    table = read_responses(version_1_study / "responses.sqlite")
    sessions = table.groupby("observer").finished.agg(["size", "max"])
    assert sessions.values.tolist() == [[6, 1], [2, 0]]
    assert (table.left_chosen == (table.left > table.right)).all()
    client = open_client(version_1_study)
    token = (tmp_path / "token").read_text()
    assert client.send_response(token, 2).json()["upcoming"][0]["number"] == 3


def test_migration_keeps_every_value_and_reading_changes_nothing(
    version_1_study, open_client, run_command, create_stimuli
):
    def dump_tables(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            tables = [pd.read_sql(f"SELECT * FROM {name}", connection) for name in TABLE_SCHEMAS]
        return version, tables

    path = version_1_study / "responses.sqlite"
    original = path.read_bytes()
    _, old_tables = dump_tables(path)
    exported = run_command("export", path)[1]
    assert run_command("export", path, "--recover")[1] == exported
    assert "2 started, 1 finished" in run_command("status", path)[1]
    assert [len(each.images) for each in read_sets(path).values()] == [4]
    with pytest.raises(thurstone.InputError, match="Changed: the consent text"):
        open_client(version_1_study, consent="Do you agree?")
    assert path.read_bytes() == original

    client = open_client(version_1_study)
    version, tables = dump_tables(path)
    assert version == 2
    _, new_tables = dump_tables(open_client(create_stimuli("new")).sessions.study.database)
    for old_table, table, new_table in zip(old_tables, tables, new_tables, strict=True):
        pd.testing.assert_frame_equal(table[old_table.columns], old_table)
        assert list(table.columns) == list(new_table.columns)
    assert run_command("export", path)[1] == exported
    with Image.open(version_1_study / "grey040.png") as image:
        assert client.start_session()["upcoming"][0]["sizes"] == [list(image.size)] * 2


def test_version_2_database_opens_and_resumes(open_client, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_v2.zip"), tmp_path)
    table = read_responses(tmp_path / "study.sqlite")
    columns = ["observer", "finished", "catch_failures", "layout", "scale_factor"]
    assert table[columns].drop_duplicates().values.tolist() == [
        ["ann", 0, 0, "vertical", 2.5],
        ["ann", 1, 0, "vertical", 2.5],
        ["bob", 1, 1, "vertical", 2.5],
    ]
    assert table.consented_at.notna().all()
    assert thurstone.read(tmp_path / "study.sqlite").num_trials == 12
    client = open_client(tmp_path / "study.toml")
    token = (tmp_path / "token").read_text()
    assert client.send_response(token, 3).json()["upcoming"][0]["number"] == 4


def test_one_session_per_id_counts_unless_flags_say_otherwise(
    create_stimuli, open_client, run_command, tmp_path
):
    client = open_client(create_stimuli(), allow_repeated=True)
    for participant, max_trials in [("a", 2), ("a", 6), ("b", 1), ("b", 4), ("b", 3)]:
        client.run_session(participant, max_trials)
    client.run_session("a", prefers_lighter=False)
    path = client.sessions.study.database
    cases = [
        ([], [2, 4], 10, "4 repeated (left out) and 1 unfinished (counted)"),
        (["--finished"], [2], 6, "4 repeated (left out) and 1 unfinished (left out)"),
        (["--keep-repeated"], [1, 2, 3, 4, 5, 6], 22, "4 repeated (counted) and 4 unfinished"),
        (["--keep-repeated", "--finished"], [2, 6], 12, "4 unfinished (left out)"),
    ]
    for flags, sessions, num_trials, message in cases:
        _, output, errors = run_command("export", path, *flags)
        assert pd.read_csv(io.StringIO(output)).session.unique().tolist() == sessions
        assert message in errors
        # A flag for the layout takes the database through the table reader.
        for other_flags in ([], ["--observer", "observer"]):
            _, output, _ = run_command("scale", path, "--uncertainty", "none", *flags, *other_flags)
            assert message in output
            assert f"{num_trials} trials" in output
    run_command("export", path, "--out", tmp_path / "trials.csv")
    assert "--finished has no" in run_command("scale", tmp_path / "trials.csv", "--finished")[2]


def test_images_of_earlier_conversion_are_replaced_only_without_responses(
    version_1_study, open_client
):
    def get_first_image():
        client = open_client(version_1_study)
        return client.get(client.start_session()["upcoming"][0]["pair"][0]).content

    path = version_1_study / "responses.sqlite"
    execute_script(path, "UPDATE pictures SET png = CAST('old' AS BLOB)")
    assert get_first_image() == b"old"
    execute_script(path, "DELETE FROM trials; DELETE FROM sessions")
    assert get_first_image().startswith(b"\x89PNG")


def test_changed_design_is_rejected_once_there_are_responses(create_stimuli, open_client):
    directory = create_stimuli()
    outdated = open_client(directory, question="A typo")
    token = outdated.start_session()["token"]
    open_client(directory).run_session(max_trials=1)
    assert outdated.send_response(token, 0).status_code == 401
    assert outdated.post("/start", json={}).status_code == 503
    open_client(directory, code="The code affects no response")
    for name, value in {"question": "Other?", "repeats": 2}.items():
        with pytest.raises(thurstone.InputError, match=f"another design. Changed: the .*{name}"):
            open_client(directory, **{name: value})
    shutil.copy(directory / "secret040.png", directory / "secret080.png")
    with pytest.raises(thurstone.InputError, match=r"Changed: the stimulus 'secret080'\."):
        open_client(directory)
    assert len(read_responses(directory / "responses.sqlite")) == 1


def test_foreign_and_newer_databases_are_not_modified(create_stimuli, run_command):
    directory = create_stimuli()
    path = directory / "responses.sqlite"
    scripts = {
        "CREATE TABLE study (x); INSERT INTO study VALUES (1)": "not a database that",
        f"PRAGMA application_id = {int.from_bytes(b'THUR')}; PRAGMA user_version = 3": "Upgrade",
    }
    for script, message in scripts.items():
        execute_script(path, script)
        original = path.read_bytes()
        assert message in run_command("collect", directory, "--question", "Which?", "--port", 0)[2]
        with pytest.raises(thurstone.InputError, match=message):
            thurstone.read(path)
        assert path.read_bytes() == original


def test_reading_database_matches_reading_the_exported_table(database):
    expected = thurstone.read(read_responses(database))
    data = thurstone.read(database)
    pd.testing.assert_frame_equal(data.table(), expected.table())
    np.testing.assert_array_equal(data.response_ms, expected.response_ms)


def test_ids_stay_text_and_export_matches_database(
    create_stimuli, open_client, run_command, tmp_path
):
    client = open_client(create_stimuli(), redirect="https://example.org/done?id={participant}")
    ids = ["=1+1", "x'); DROP TABLE trials; --", "007", "é&a=b"]
    states = [client.run_session(participant)[0] for participant in ids]
    client.run_session(max_trials=2)
    assert states[-1]["redirect"] == "https://example.org/done?id=%C3%A9%26a%3Db"
    path = client.sessions.study.database
    stored = thurstone.read(path)
    assert set(ids) < set(stored.observers)
    assert (stored.num_trials, set(stored.response_ms)) == (26, {700})
    for name in ("trials.csv", "trials.xlsx"):
        assert run_command("export", path, "--out", tmp_path / name)[0] == 0
        assert (thurstone.read(tmp_path / name).wins() != stored.wins()).nnz == 0
    lines = run_command("export", path, "--finished")[1].splitlines()
    assert (len(lines), lines[1].split(",")[0]) == (25, "'=1+1")
    assert states[0].get("token") is None
    assert b"testclient" not in path.read_bytes()


def test_export_replaces_only_its_own_output_and_survives_full_disk(
    database, run_command, tmp_path, monkeypatch
):
    out = tmp_path / "trials.csv"
    out.write_text("notes")
    assert "--force" in run_command("export", database, "--out", out)[2]
    assert "--force needs --out" in run_command("export", database, "--force")[2]
    assert run_command("export", database, "--out", out, "--force")[0] == 0
    assert run_command("export", database, "--out", out)[0] == 0
    assert "may hold responses" in run_command("export", database, "--out", out, "--recover")[2]

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in run_command("export", database, "--out", out)[2]
    assert len(pd.read_csv(out)) == 900


@pytest.mark.parametrize("num_bytes", [1, 2000, PAGE_BYTES, 3 * PAGE_BYTES + 17])
def test_truncation_is_reported_by_every_command_and_recovery_is_correct(
    database, run_command, tmp_path, num_bytes
):
    expected = read_responses(database).drop(columns="group").dropna(axis=1)
    damaged = database.read_bytes()[:-num_bytes]
    database.write_bytes(damaged)

    out = tmp_path / "recovered.csv"
    assert run_command("export", database, "--recover", "--out", out)[0] == 0
    recovered = pd.read_csv(out)
    assert len(expected.merge(recovered)) == len(recovered)
    # A page holds about 130 responses.
    assert len(recovered) > 900 - 140 * (1 + num_bytes // PAGE_BYTES)

    collect = ["collect", database.parent, "--question", "Which?", "--repeats", 15, "--port", 0]
    plan = ["plan", database, "--width", 1]
    for arguments in (["scale", database], ["export", database], plan, collect):
        status, _, errors = run_command(*arguments)
        assert status == 2
        assert f"{len(recovered)} of its 900 known responses are readable" in errors
    assert database.read_bytes() == damaged


def test_recovery_after_any_cut_invents_nothing(database):
    expected = set(read_responses(database).itertuples(index=False))
    original = database.read_bytes()
    for num_bytes in range(1, 4 * PAGE_BYTES, 811):
        database.write_bytes(original[:-num_bytes])
        recovered = recover_responses(database).responses
        assert set(recovered.itertuples(index=False)) <= expected, num_bytes


def test_any_overwritten_page_is_detected_and_recovery_invents_nothing(database):
    expected = set(read_responses(database).itertuples(index=False))
    original = database.read_bytes()
    rng = np.random.default_rng(0)
    num_recovered = []
    for offset in range(PAGE_BYTES, len(original), PAGE_BYTES):
        for page in (bytes(PAGE_BYTES), rng.bytes(PAGE_BYTES)):
            database.write_bytes(original[:offset] + page + original[offset + PAGE_BYTES :])
            with pytest.raises(DamagedDatabaseError):
                read_responses(database)
            with contextlib.suppress(thurstone.InputError):
                recovered = set(recover_responses(database).responses.itertuples(index=False))
                assert recovered <= expected
                num_recovered.append(len(recovered))
    assert np.median(num_recovered) > 700


@pytest.mark.parametrize(
    "change",
    ["left_chosen = 1 - left_chosen", "left_chosen = NULL", "left_id = right_id", "kind = 'maim'"],
)
def test_changed_value_is_detected_and_left_out_of_recovery(database, change):
    expected = read_responses(database).drop(index=5).reset_index(drop=True)
    execute_script(database, f"UPDATE trials SET {change} WHERE session = 1 AND number = 5")
    with pytest.raises(DamagedDatabaseError, match="899 of its 900"):
        read_responses(database)
    pd.testing.assert_frame_equal(recover_responses(database).responses, expected)


def test_checksum_has_its_stored_definition(database):
    with contextlib.closing(open_database(database)) as connection:
        connection.execute("UPDATE trials SET set_name = 'é', left_id = 1, right_id = 2")
        write_checksum(connection, 1, 5)
        query = "SELECT checksum FROM trials WHERE session = 1 AND number = 5"
        (checksum,) = connection.execute(query).fetchone()
    assert checksum == zlib.crc32(rb'[1, 5, "\u00e9", "main", 1, 2, 1, 505]')
