"""A leader that stops gives up its Lease."""

import asyncio

from extender.kube.api import Conflict
from extender.kube.lease import Lease


def test_the_lease_is_released_even_if_a_last_renewal_overtakes_the_release():
    class OvertakingApi:
        holder, overtaken = "us", False

        async def call(self, method, _path, body, _seconds):
            if method == "PUT" and not self.overtaken:
                self.overtaken = True
                raise Conflict("renewed meanwhile")
            if method == "PUT":
                self.holder = body["spec"]["holderIdentity"]
            return {"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": self.holder}}

    api = OvertakingApi()

    asyncio.run(Lease(api, "default", "lease", "us", 15).release())

    assert api.holder == ""
