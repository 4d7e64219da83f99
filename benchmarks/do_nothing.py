"""The yardstick: a FastAPI extender that passes every node, gives each the same score, and binds."""

import argparse
import contextlib
import json
import ssl
import sys
from pathlib import Path

import aiohttp
import httpx
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

from tests.harness.extender import printed_scheduler_config, tls_context
from tests.harness.process import LOOPBACK, Process, free_port


def create_app(kubeconfig):
    config = json.loads(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]

    @contextlib.asynccontextmanager
    async def lifespan(app):
        connector = aiohttp.TCPConnector(
            ssl=ssl.create_default_context(cafile=cluster["certificate-authority"])
        )
        headers = {"Authorization": f"Bearer {user['token']}"}
        async with aiohttp.ClientSession(
            cluster["server"], connector=connector, headers=headers
        ) as app.state.api:
            yield

    app = FastAPI(lifespan=lifespan)

    def reply(content):
        return Response(orjson.dumps(content), media_type="application/json")

    @app.post("/filter")
    async def filter_nodes(request: Request):
        return reply({"NodeNames": orjson.loads(await request.body())["NodeNames"]})

    @app.post("/prioritize")
    async def prioritize(request: Request):
        return reply([{"Host": name, "Score": 1} for name in orjson.loads(await request.body())["NodeNames"]])

    @app.post("/bind")
    async def bind(request: Request):
        args = orjson.loads(await request.body())
        binding = {
            "metadata": {"name": args["PodName"], "uid": args["PodUID"]},
            "target": {"name": args["Node"]},
        }
        path = f"/api/v1/namespaces/{args['PodNamespace']}/pods/{args['PodName']}/binding"
        async with app.state.api.post(path, json=binding) as response:
            text = await response.text()
        return reply({"Error": "" if response.ok else text})

    return app


class DoNothing:
    """Runs it in a process of its own. A context manager."""

    def __init__(self, plane, certs, *flags):
        self.certs, port = certs, free_port()
        self.url = f"https://{LOOPBACK}:{port}"
        command = [sys.executable, "-m", __name__, port, certs / "server", plane.kubeconfig, *flags]
        self.process = Process(command, plane.new_path("do-nothing", ".log"))

    def __enter__(self):
        self.process.start().wait_until(self._answers, "the do-nothing extender")
        return self

    def __exit__(self, *_):
        self.process.kill()

    def scheduler_config(self, *flags):
        return printed_scheduler_config(self.url, self.certs, *flags)

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(self.url, verify=tls_context(self.certs / "client"), trust_env=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("certs", type=Path)
    parser.add_argument("kubeconfig", type=Path)
    args = parser.parse_args()
    uvicorn.run(
        create_app(args.kubeconfig),
        host=LOOPBACK,
        port=args.port,
        loop="uvloop",
        http="httptools",
        access_log=False,
        timeout_keep_alive=120,
        ssl_context_factory=lambda *_: tls_context(args.certs, ssl.Purpose.CLIENT_AUTH),
    )


if __name__ == "__main__":
    main()
