"""Which proxy leads to a server, by the rules that kubectl follows."""

import os
from ipaddress import ip_address, ip_network

from yarl import URL

from extender.model.errors import InvalidInput

_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(server: URL, proxy_url: str = "") -> URL | None:
    """The kubeconfig's `proxy-url` always applies. The environment's proxy has exceptions."""
    if proxy_url:
        return _parsed(proxy_url, "proxy-url")
    name = f"{server.scheme.upper()}_PROXY"
    direct = ["localhost", "127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    if not (value := _variable(name)) or any(_matches(pattern.strip(), server) for pattern in direct):
        return None
    return _parsed(value if "://" in value else f"http://{value}", f"${name}")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parsed(text: str, source: str) -> URL:
    try:
        if (url := URL(text)).scheme in _SCHEMES and url.host:
            return url
    except ValueError:
        pass  # its text may quote a password
    raise InvalidInput(f"{source} must be a URL that starts with http://, https:// or socks5://")


def _matches(pattern: str, server: URL) -> bool:
    """`a.com` covers itself and its subdomains. `.a.com` and `*.a.com` cover only the subdomains."""
    if pattern == "*":
        return True
    # The last group of a bare IPv6 address is no port.
    if pattern.count(":") == 1 or "]:" in pattern:
        pattern, _, port = pattern.rpartition(":")
        if port != str(server.port):
            return False
    host = server.raw_host or ""
    try:
        return ip_address(host) in ip_network(pattern.strip("[]"), strict=False)
    except ValueError:
        suffix = pattern[1:] if pattern.startswith("*.") else pattern
        return bool(suffix) and (host == suffix or host.endswith("." + suffix.removeprefix(".")))
