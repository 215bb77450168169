"""Runs the application under uvicorn, and ends it."""

from __future__ import annotations

import asyncio
import copy
import os
import socket
import time
from types import FrameType

import uvicorn

from ..protocols.errors import log
from .app import create_app
from .service import Service

GRACE_SECONDS = 10.0
"""How long a stopping server waits for its clients once it has nothing left to compute."""


class Server(uvicorn.Server):
    """At a signal it takes no new connection and finishes its answers. At a second one it ends at once."""

    def __init__(self, service: Service, *, logs: bool = True) -> None:
        """With `logs` it sets logging up, all to standard error."""
        logging = copy.deepcopy(uvicorn.config.LOGGING_CONFIG)
        logging["handlers"]["access"]["stream"] = "ext://sys.stderr"
        logging["loggers"][log.name] = dict(logging["loggers"]["uvicorn"])
        super().__init__(uvicorn.Config(create_app(service), log_config=logging if logs else None))
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            os._exit(128 + sig)
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        watch = asyncio.create_task(self._drop_stalled_clients())
        try:
            await super().shutdown(sockets)
        finally:
            watch.cancel()

    async def _drop_stalled_clients(self) -> None:
        """uvicorn would wait for ever for one that trickles its request, or does not read its answer."""
        idle_since = time.monotonic()
        while time.monotonic() - idle_since < GRACE_SECONDS:
            await asyncio.sleep(0.1)
            if self._service.is_busy:
                idle_since = time.monotonic()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
