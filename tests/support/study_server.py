"""A study's real HTTP server on loopback, in a thread of the test process."""

import contextlib
import threading

from thurstone.study.config import load_study
from thurstone.study.server import create_http_server, open_server


@contextlib.contextmanager
def serve_study(source, port=0, **overrides):
    """Yields the `StudyServer`. By default its page accepts input at once."""
    study = load_study(source, **{"question": "Which?", "min_display_ms": 0} | overrides)
    with open_server(study, "127.0.0.1", port) as server:
        http_server = create_http_server(server.sessions)
        thread = threading.Thread(target=http_server.run, args=([server.listener],))
        thread.start()
        try:
            yield server
        finally:
            http_server.should_exit = True
            thread.join()
