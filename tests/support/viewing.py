"""The viewer's server, in a thread."""

import threading
from contextlib import contextmanager

from memagent.viewer.server import Server


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def serving(location, limit=50, port=0):
    return running(Server(location, port, limit))
