"""A small API server on loopback, for what a real one cannot be made to do on cue."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.harness.process import LOOPBACK

_PATIENCE = 60


class Seen(NamedTuple):
    path: str
    query: dict
    token: str | None
    identity: dict  # every Authorization and Impersonate-* header, and the client certificate's name


class MockApi:
    """Lists `objects` in pages. A watch plays the next entry of `watches` for its kind, or stays silent."""

    def __init__(self, tls=None):
        self.objects = {"nodes": [], "pods": []}
        self.unlisted_nodes = {}
        self.watches = {}  # plural -> [a status code, or a list of events]
        self.token = None
        self.certificate_name = None
        self.next_replies = []  # (status, headers), which answer the next requests whatever they ask
        self.documents = {}  # by path, for what is no Kubernetes object
        self.forms = []  # what was posted
        self.keep_alive = False
        self.seen = []
        self.later_pages = threading.Event()  # clear it to stall a list after its first page
        self.later_pages.set()
        self.changed = threading.Condition()
        self.closed = False
        self._server = ThreadingHTTPServer((LOOPBACK, 0), _Handler)
        self._server.api = self
        self._server.handle_error = lambda *_: None  # clients hang up on watches
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        self.later_pages.set()
        self._server.shutdown()
        self._server.server_close()

    def play(self, plural, *watches):
        with self.changed:
            self.watches.setdefault(plural, []).extend(watches)
            self.changed.notify_all()

    def lists_of(self, plural):
        return [s.query for s in self.seen if s.path.endswith(f"/{plural}") and "watch" not in s.query]

    def kubeconfig(self, directory, user=None, **cluster):
        path = directory / "kubeconfig"
        document = {
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": self.url, **cluster}}],
            "users": [{"name": "mock", "user": user or {}}],
        }
        path.write_text(json.dumps(document, indent=2))
        return path


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    @property
    def protocol_version(self):
        return "HTTP/1.1" if self.server.api.keep_alive else "HTTP/1.0"

    def _identity(self):
        names = {name.lower() for name in self.headers if name.lower().startswith(("authoriz", "imperson"))}
        identity = {name: self.headers.get_all(name) for name in names}
        if isinstance(self.connection, ssl.SSLSocket) and (certificate := self.connection.getpeercert()):
            identity["certificate"] = certificate["subject"][0][0][1]
        return identity

    def do_GET(self):
        api, url = self.server.api, urlsplit(self.path)
        query, last = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        seen = Seen(url.path, query, token if scheme.lower() == "bearer" else None, self._identity())
        api.seen.append(seen)
        wrong_name = api.certificate_name and seen.identity.get("certificate") != api.certificate_name
        if api.next_replies:
            status, headers = api.next_replies.pop(0)
            self._reply(status, {"message": "scripted"}, headers=headers)
        elif wrong_name or (api.token and seen.token != api.token):
            self._reply(401, {"message": "Unauthorized"})
        elif url.path in api.documents:
            self._reply(200, api.documents[url.path])
        elif "/nodes/" in url.path:
            self._reply(200 if last in api.unlisted_nodes else 404, api.unlisted_nodes.get(last, {}))
        elif "watch" in query:
            self._watch(api, last)
        else:
            self._list(api, api.objects.get(last, []), int(query.get("continue", 0)), int(query["limit"]))

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.api.forms.append(dict(parse_qsl(form)))
        self.do_GET()

    def _list(self, api, items, start, limit):
        if start:
            api.later_pages.wait(_PATIENCE)
        end = start + limit
        metadata = {"resourceVersion": "10", **({"continue": str(end)} if end < len(items) else {})}
        self._reply(200, {"metadata": metadata, "items": items[start:end]})

    def _watch(self, api, plural):
        with api.changed:
            api.changed.wait_for(lambda: api.closed or api.watches.get(plural), _PATIENCE)
            script = (api.watches.get(plural) or [[]]).pop(0)
        if isinstance(script, int):
            self._reply(script, {"message": "scripted"})
        else:
            self._reply(200, *script)

    def _reply(self, status, *documents, headers=None):
        body = "".join(json.dumps(document) + "\n" for document in documents).encode()
        self.send_response(status)
        for name, value in (headers or ({"Retry-After": "17"} if status == 429 else {})).items():
            self.send_header(name, value)
        if self.server.api.keep_alive:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
