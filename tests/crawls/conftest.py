import os
import socket
import sys

import pytest


@pytest.fixture
def names(monkeypatch):
    """Stands in for the resolver: a name under .test has the address put in here, or none."""

    def getaddrinfo(host, *args, **kwargs):
        name = os.fsdecode(host or "")
        if name.endswith(".test") and name not in addresses:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return guarded(addresses.get(name, host), *args, **kwargs)

    addresses, guarded = {}, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    if reactor := sys.modules.get("twisted.internet.reactor"):
        monkeypatch.setattr(reactor.nameResolver, "_getaddrinfo", getaddrinfo)
    return addresses
