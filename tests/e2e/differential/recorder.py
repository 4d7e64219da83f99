"""An extender that records which nodes kube-scheduler's own filters let through."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.process import LOOPBACK


class Recorder:
    """A context manager. It refuses every pod, so that the cluster stays as it is, unless it `admits`.

    kube-scheduler scores only a pod that it then places. The recorder picks that node by the pod's name,
    so a seed always plays out in the same way.
    """

    def __init__(self, admits):
        self._admits = admits
        self.feasible = {}  # by pod name, at its first call
        self.chosen = {}

    def __enter__(self):
        verbs = {"/filter": self._filter, "/prioritize": self._prioritize}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = verbs[self.path](asked["Pod"]["metadata"]["name"], sorted(asked["NodeNames"]))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.handle_error = lambda *_: None  # the scheduler is killed in the middle of its retries
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def config(self):
        return {
            "urlPrefix": f"http://{LOOPBACK}:{self._server.server_port}",
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": 1000,
            "nodeCacheCapable": True,
            "httpTimeout": "30s",
        }

    def _filter(self, pod, nodes):
        is_first = pod not in self.feasible
        self.feasible.setdefault(pod, nodes)
        if is_first and self._admits and len(nodes) > 1:  # a lone node is not scored
            return {"NodeNames": nodes}
        return {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(nodes, "recorded")}

    def _prioritize(self, pod, nodes):
        self.chosen[pod] = random.Random(pod).choice(nodes)
        return [{"Host": self.chosen[pod], "Score": 10}]
