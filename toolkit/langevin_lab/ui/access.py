"""Who may open a page."""

import ipaddress
import os
from urllib.parse import urlsplit

HOSTS_VARIABLE = "LANGEVIN_LAB_ALLOW_HOSTS"
REFUSAL = (
    "Langevin Lab answers only on localhost. Reach it through an ssh tunnel; or, to open it to everyone on your "
    f"network with no login, start it with {HOSTS_VARIABLE} set to the host names that they will type."
)


def admits(address: str | None, host: str | None) -> bool:
    """Whether to serve a client at `address` that asked for `host`.

    The name matters even on loopback, since any web site can point its own name at 127.0.0.1.
    """
    try:
        name = urlsplit(f"//{host or ''}").hostname
    except ValueError:
        return False
    if name in os.environ.get(HOSTS_VARIABLE, "").lower().replace(",", " ").split():
        return True
    return _is_loopback(address) and (name == "localhost" or _is_loopback(name))


def _is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address((address or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
