"""Refuses to look up a name outside this machine, and notes it in the file $REFUSED_NAMES.

Python runs this at start in every process that a test begins, as its folder is on PYTHONPATH.
An audit hook also reaches code that holds on to `getaddrinfo`, as Twisted's resolver does.
"""

import os
import re
import socket
import sys


def _refuse_other_names(event, arguments):
    if event not in ("socket.getaddrinfo", "socket.gethostbyname"):
        return
    name, path = os.fsdecode(arguments[0] or "localhost"), os.environ.get("REFUSED_NAMES")
    if not re.fullmatch(r"127[.\d]+|::1|localhost", name):
        if path:
            with open(path, "a") as file:
                print(name, file=file)
        raise socket.gaierror(socket.EAI_NONAME, "tests reach loopback only")


sys.addaudithook(_refuse_other_names)
# With it, aiohttp would ask a name server itself.
sys.modules["aiodns"] = None
