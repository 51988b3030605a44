"""Puts a loopback server at a distance: a TCP proxy that delays every byte."""

import asyncio
import subprocess
import sys
from collections import deque

from .programs import ROOT


class _Side(asyncio.Protocol):
    """Passes what it receives, and then its end, to the other side: late, and in order."""

    def __init__(self, delay):
        self.delay, self.on_the_way = delay, deque()
        self.transport = self.other = None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.on_the_way.append(data)
        asyncio.get_running_loop().call_later(self.delay, self.deliver)

    def connection_lost(self, error):
        self.data_received(None)

    def deliver(self):
        data, transport = self.on_the_way.popleft(), self.other.transport
        if transport and data is None:
            transport.close()
        elif transport and not transport.is_closing():
            transport.write(data)


class _Client(_Side):
    def __init__(self, delay, port):
        super().__init__(delay)
        self.port, self.other = port, _Side(delay)
        self.other.other = self

    def connection_made(self, transport):
        super().connection_made(transport)
        transport.pause_reading()
        self.connecting = asyncio.ensure_future(self.connect())

    async def connect(self):
        loop = asyncio.get_running_loop()
        try:
            await loop.create_connection(lambda: self.other, "127.0.0.1", self.port)
        except OSError:
            self.transport.abort()
        else:
            self.transport.resume_reading()


async def _serve(port, round_trip):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Client(round_trip / 2, port), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    # Until whoever started this process closes the pipe, or dies.
    await asyncio.to_thread(sys.stdin.read)


class DistantRedis:
    """A RedisServer, with `round_trip` seconds added to each exchange."""

    def __init__(self, server, round_trip):
        command = [sys.executable, "-m", __name__, str(server.port), str(round_trip)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe)
        self.port = int(self._process.stdout.readline())
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
