"""Stores and runs at s3://, against a loopback mock of the operations that tensorstore uses."""

import hashlib
import http.server
import os
import threading
import urllib.parse

import numpy as np
import pytest
from tiny_networks import Tiny
from training_figures import use_blank_figures

import irnet_jax
import renders
from irnet_jax.networks.weights import read_weights
from irnet_jax.training.stepper import Stepper

BUCKET = "test-bucket"


class S3Handler(http.server.BaseHTTPRequestHandler):
    """Serves one bucket from the dictionary `server.objects`, with ranges and preconditions."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        url = urllib.parse.urlsplit(self.path)
        key = urllib.parse.unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            if key:
                status, headers, content = self.access_object(key, body)
            else:
                status, headers, content = self.list_objects(urllib.parse.parse_qs(url.query))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_DELETE = do_GET = do_HEAD = do_PUT = handle_request

    def access_object(self, key, body):
        objects = self.server.objects
        etag = compute_etag(objects[key]) if key in objects else None
        if self.command in ("GET", "HEAD") and etag is None:
            return 404, {}, b""
        if self.headers.get("If-Match", etag) != etag:
            return 412, {}, b""
        if etag and self.headers.get("If-None-Match") in ("*", etag):
            return (412 if self.command == "PUT" else 304), {"ETag": etag}, b""
        if self.command == "PUT":
            objects[key] = body
            return 200, {"ETag": compute_etag(body)}, b""
        if self.command == "DELETE":
            objects.pop(key, None)
            return 204, {}, b""
        if "Range" not in self.headers:
            return 200, {"ETag": etag}, objects[key]
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        size = len(objects[key])
        start = int(first) if first else max(0, size - int(last))
        stop = min(size, int(last) + 1) if first and last else size
        headers = {"ETag": etag, "Content-Range": f"bytes {start}-{stop - 1}/{size}"}
        return 206, headers, objects[key][start:stop]

    def list_objects(self, query):
        (prefix,) = query.get("prefix", [""])
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size></Contents>"
            for key, content in sorted(self.server.objects.items())
            if key.startswith(prefix)
        )
        listing = f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"
        return 200, {}, listing.encode()

    def log_message(self, *arguments):
        """Keeps requests out of the test's output."""


def compute_etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


@pytest.fixture
def s3_objects(monkeypatch):
    """Points the AWS settings at a new mock, and yields its objects by key."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), S3Handler)
    server.objects = {}
    server.lock = threading.Lock()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.objects
    server.shutdown()
    server.server_close()


def test_s3_store_is_rendered_in_parts_and_repaired(s3_objects, store):
    address = f"s3://{BUCKET}/scenes"
    settings = {"count": 5, "size": 32, "samples": 8}
    renders.render_store(address, **settings, part=(1, 2))
    with pytest.raises(renders.RenderError, match="1 of its 5"):
        renders.open_store(address)
    renders.render_store(address, **settings, part=(2, 2))

    del s3_objects["scenes/train/ids/c/0/0/0"]
    damaged_key = "scenes/test/luminance/c/0/0/0"
    s3_objects[damaged_key] = bytes(8) + s3_objects[damaged_key][8:]
    with pytest.raises(renders.RenderError, match="3 of its 5"):
        renders.open_store(address)
    renders.render_store(address, **settings)

    s3_store = renders.open_store(address)
    for split, count in s3_store.settings.counts.items():
        np.testing.assert_array_equal(s3_store.read(split), store.read(split, range(count)))


def train_tiny(run, store, steps, on_checkpoint=None):
    settings = {"data": store.address, "checkpoint_every": 20, "augment": "none", "cooldown": 0}
    settings |= {"optimizer": "adam", "learning_rate": 0.05, "warmup": 0}
    config = irnet_jax.configure(**settings, steps=steps)
    with use_blank_figures():
        return irnet_jax.train(run, config, network=Tiny, on_checkpoint=on_checkpoint)


def list_checkpoints(s3_objects):
    return {key.split("/")[2] for key in s3_objects if key.startswith("run/checkpoints/")}


def test_s3_run_resumes_after_an_interrupted_upload_and_matches_a_local_run(
    s3_objects, store, tmp_path
):
    address = f"s3://{BUCKET}/run"
    train_tiny(address, store, 40)
    del s3_objects["run/checkpoints/40/_CHECKPOINT_METADATA"]
    s3_objects["run/notes.txt"] = b"mine"
    train_tiny(address, store, 60)
    train_tiny(tmp_path, store, 60)

    expected = read_weights(tmp_path).tensors
    np.testing.assert_equal(read_weights(address).tensors, expected)
    np.testing.assert_equal(read_weights(f"{address}/weights.safetensors").tensors, expected)
    assert read_weights(address).info.name == "run"
    assert list_checkpoints(s3_objects) == {"40", "60"}
    assert s3_objects["run/notes.txt"] == b"mine"
    assert s3_objects["run/metrics.jsonl"].count(b"\n") == 3
    assert any(key.startswith("run/tensorboard/") for key in s3_objects)


def test_second_trainer_of_an_s3_run_stops_the_first_before_it_uploads(s3_objects, store):
    address = f"s3://{BUCKET}/run"
    with pytest.raises(irnet_jax.IRNetError, match="Another process is training in s3://"):
        train_tiny(address, store, 80, lambda *_: train_tiny(address, store, 21))
    assert list_checkpoints(s3_objects) == {"20", "21"}
    assert read_weights(address).info.images_seen == 21 * 8


def test_resumed_s3_run_is_claimed_after_its_settings_are_checked_and_before_its_first_step(
    s3_objects, store, monkeypatch
):
    address = f"s3://{BUCKET}/run"

    def interrupt_training(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train_tiny(address, store, 40, interrupt_training)
    stored_objects = dict(s3_objects)
    with pytest.raises(irnet_jax.IRNetError, match="cannot be shortened"):
        train_tiny(address, store, 10)
    assert s3_objects == stored_objects

    monkeypatch.setattr(Stepper, "run_steps", interrupt_training)
    with pytest.raises(InterruptedError):
        train_tiny(address, store, 40)
    assert [key for key in s3_objects if s3_objects[key] != stored_objects[key]] == ["run/.lock"]


def test_s3_run_refuses_a_prefix_with_other_objects(s3_objects, store):
    s3_objects["run/weights.safetensors"] = b"mine"
    with pytest.raises(irnet_jax.IRNetError, match="holds other files"):
        train_tiny(f"s3://{BUCKET}/run", store, 1)
    assert s3_objects == {"run/weights.safetensors": b"mine"}
    with pytest.raises(irnet_jax.IRNetError, match="No model 's3://test-bucket/absent'"):
        irnet_jax.load(f"s3://{BUCKET}/absent")
