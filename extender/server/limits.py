"""What the callers of one port may hold: how many connections, how many bytes, and for how long."""

import resource
from dataclasses import dataclass, replace

# Our callers send under 1 KiB in a handful of lines. The rest is for a token, or a proxy's additions.
MAX_HEAD_BYTES = 16 * 1024
MAX_HEADERS = 100

_PORTS = 3  # for the verbs, for probes and metrics, and for the webhook
# Kept for connections to the API server, files being reloaded, and sockets that are about to close.
_OTHER_FILES = 256


@dataclass(frozen=True)
class Limits:
    # Each bind under way has a connection, and a slow API server can keep many hundreds waiting.
    connections: int = 2048
    # Of those, the ones that never sent a whole request, and the ones between two requests. Both are well
    # above the 154 that a burst of 200 pods opens. With TLS each takes 50 to 110 KiB.
    new: int = 384
    pooled: int = 256
    # Longer than the 90 s for which Go keeps an idle connection, so that the client always closes first.
    seconds: float = 120
    # Of all the bodies that are still arriving. With 0, the port takes no bodies.
    body_bytes: int = 0


def within_file_limit(limits: Limits) -> Limits:
    """Raises the process's limit on open files to what the ports need. If it cannot, they get less."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _PORTS * limits.connections + _OTHER_FILES
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    # Under a very low limit, the ports still get half of it.
    connections = min(limits.connections, max(allowed - _OTHER_FILES, allowed // 2) // _PORTS)
    # A third each, so that silent connections can never fill a port.
    third = connections // 3
    return replace(
        limits, connections=connections, new=min(limits.new, third), pooled=min(limits.pooled, third)
    )
