"""Deletes objects straight from etcd: quicker than the API, and no finalizer or grace period applies."""

import asyncio
import base64

import aiohttp


def delete_under(url, prefixes):
    asyncio.run(_delete_under(url, prefixes))


async def _delete_under(url, prefixes):
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=32)) as session:

        async def call(method, **body):
            async with session.post(f"/v3/kv/{method}", json=body, raise_for_status=True) as reply:
                return await reply.json()

        for prefix in prefixes:
            # "0" is the character after "/".
            first, end = (base64.b64encode(f"/registry/{prefix}{last}".encode()).decode() for last in "/0")
            found = await call("range", key=first, range_end=end, keys_only=True)
            # One by one: a range would share one version, and a watch resumed inside it would miss the rest.
            await asyncio.gather(*(call("deleterange", key=entry["key"]) for entry in found.get("kvs", ())))
