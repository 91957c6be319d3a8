import contextlib
import random
import time

from starlette.testclient import TestClient

from stream_nb.serve.app import create_app
from stream_nb.serve.learning import LearningService
from stream_nb.sources import ReadOptions


def events(count, start=0):
    for key in range(start, start + count):
        rng = random.Random(key)
        late = rng.random() < 0.3
        features = {"delay": rng.gauss(9 * late, 5), "gate": rng.choice("abc" + "d" * late)}
        yield {"id": key, "features": features, "label": "late" if late else "on time"}


def without(name, event):
    return {key: value for key, value in event.items() if key != name}


def learning(state, model=None, options=None, **settings):
    """It takes a checkpoint only when told to."""
    settings = {"checkpoint_every": 1e6} | settings
    return LearningService(model, options or ReadOptions(), state=state, **settings)


@contextlib.contextmanager
def client_of(service, token=None):
    """Without a `token`, the server has one of its own, and the client sends that."""
    app = create_app(service, token or "own", is_open=not token)
    headers = {} if token else {"Authorization": "Bearer own"}
    with service, TestClient(app, "http://localhost", headers=headers) as client:
        client.service = service
        yield client


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
