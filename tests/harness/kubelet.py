"""Stands in for every node's kubelet: starts bound pods, and stops them after their grace period."""

import asyncio
import json
import ssl
import threading

import aiohttp

from tests.harness.api import path_of
from tests.harness.waiting import DEFAULT_TIMEOUT

_READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


class Kubelet:
    """A context manager, on a thread of its own.

    `history` has ("bound" | "ready" | "stopping" | "gone", pod name), in the API server's order.
    """

    def __init__(self, control_plane):
        self.history = []
        self.start_seconds = 0  # For pods that are bound from now on. None: they never get Ready.
        self._url = control_plane.url
        self._tls = ssl.create_default_context(cafile=control_plane.ca_file)
        self._token = json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        self._seen = set()
        self._is_watching = threading.Event()
        self._turn = asyncio.Lock()  # held for each write

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run())
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[asyncio.wait([self._task])], daemon=True
        )
        self._thread.start()
        assert self._is_watching.wait(DEFAULT_TIMEOUT), "the kubelet could not watch pods"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(10)
        self._loop.close()
        if not self._task.cancelled():
            self._task.result()

    def pods_that_were(self, state):
        return [name for reached, name in self.history if reached == state]

    async def _run(self):
        session = aiohttp.ClientSession(
            self._url,
            connector=aiohttp.TCPConnector(ssl=self._tls),
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=aiohttp.ClientTimeout(),
        )
        # With no version, the watch fails if no pod changes in its first seconds.
        query = {"watch": 1, "resourceVersion": 0, "fieldSelector": "spec.nodeName!="}
        async with session:
            reply, chores = await session.get(path_of("Pod"), params=query), []
            self._is_watching.set()
            try:
                async for line in reply.content:
                    event = json.loads(line)
                    for chore in self._chores(event["object"], is_gone=event["type"] == "DELETED"):
                        chores.append(asyncio.create_task(self._send(session, *chore)))
            finally:
                await self._end(chores)
        raise RuntimeError("the kubelet's watch has ended")

    def _chores(self, pod, is_gone):
        """Each is a delay, a method, a path and a body."""
        meta, conditions = pod["metadata"], pod["status"].get("conditions", ())
        path, this_pod = path_of("Pod", meta["namespace"], meta["name"]), {"uid": meta["uid"]}
        if self._reaches("bound", meta) and self.start_seconds is not None:
            yield self.start_seconds, "PATCH", f"{path}/status", _READY | {"metadata": this_pod}
        if any((each["type"], each["status"]) == ("Ready", "True") for each in conditions):
            self._reaches("ready", meta)
        if (is_gone or "deletionTimestamp" in meta) and self._reaches("stopping", meta) and not is_gone:
            at_once = {"gracePeriodSeconds": 0, "preconditions": this_pod}
            yield meta["deletionGracePeriodSeconds"], "DELETE", path, at_once
        if is_gone:
            self._reaches("gone", meta)

    def _reaches(self, state, meta):
        """Whether this is news."""
        if (state, meta["uid"]) in self._seen:
            return False
        self._seen.add((state, meta["uid"]))
        self.history.append((state, meta["name"]))
        return True

    async def _send(self, session, delay, method, path, body):
        await asyncio.sleep(delay)
        headers = {"Content-Type": f"application/{'merge-patch+' if method == 'PATCH' else ''}json"}
        async with self._turn, session.request(method, path, data=json.dumps(body), headers=headers) as reply:
            await reply.read()
            if reply.status not in (404, 409, 422):  # the pod is gone, or its name is another's
                reply.raise_for_status()

    async def _end(self, chores):
        """Between writes: one that is cancelled in its TLS handshake leaks the socket."""
        async with self._turn:
            for chore in chores:
                chore.cancel()
        for ending in await asyncio.gather(*chores, return_exceptions=True):
            if isinstance(ending, Exception):
                raise ending
