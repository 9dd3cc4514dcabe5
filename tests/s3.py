"""moto's S3 server on loopback, behind a gate that can delay or fail requests."""

import logging
import threading
import time

import pytest

KEY, SECRET = "dummy-key-id", "dummy-secret-value"


class Gate:
    def __init__(self, app):
        self.app, self.lock = app, threading.Lock()
        self.reset()

    def reset(self):
        self.failures, self.delay, self.active, self.most_active = {}, 0, 0, 0
        self.requests, self.before = [], lambda number: None

    def __call__(self, environ, respond):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        if self.before(len(self.requests)):
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [f"<Error><Code>AccessDenied</Code><Message>no for {KEY}</Message></Error>".encode()]
        for ending, statuses in self.failures.items():
            if environ["PATH_INFO"].endswith(ending) and statuses:
                status, code = statuses.pop()
                respond(status, [("Content-Type", "application/xml")])
                # Real servers repeat the key's id in some errors.
                return [f"<Error><Code>{code}</Code><Message>no for {KEY}</Message></Error>".encode()]
        with self.lock:
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        time.sleep(self.delay)
        with self.lock:
            self.active -= 1
        return self.app(environ, respond)


@pytest.fixture(scope="module")
def server():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gate = Gate(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, gate, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield gate, {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{server.port}"}
    server.shutdown()


@pytest.fixture
def gate(server):
    yield server[0]
    server[0].reset()
