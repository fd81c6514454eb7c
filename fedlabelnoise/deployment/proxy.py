"""The server's public port. It lets only Flower's Fleet API through to the SuperLink.

A SuperLink serves its Control API on the same port as the nodes, and without a login. Anyone
who could reach that port could register a key and run code on every site.
"""

import re
import ssl
from pathlib import Path

import httpx
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

MAX_BYTES = 256 * 2**20
"""Flower cuts weights into far smaller pieces."""
_METHOD = re.compile("[a-z-]+")
_NOT_PASSED_ON = {"host", "connection", "content-length", "content-encoding", "transfer-encoding"}
_NOT_PASSED_ON |= {"date", "server", "upgrade", "expect"}


def fleet_proxy(superlink: httpx.AsyncClient) -> Starlette:
    async def forward(request: Request) -> Response:
        if not _METHOD.fullmatch(method := request.path_params["method"]):
            return Response(status_code=404)
        try:
            body = bytearray()
            async for piece in request.stream():
                if len(body) + len(piece) > MAX_BYTES:
                    return Response(status_code=413)
                body += piece
            headers = {k: v for k, v in request.headers.items() if k not in _NOT_PASSED_ON}
            got = await superlink.post(f"/v1/fleet/{method}", content=bytes(body), headers=headers)
        except (httpx.TransportError, ClientDisconnect):
            return Response(status_code=503)  # which a SuperNode waits out
        headers = {k: v for k, v in got.headers.items() if k not in _NOT_PASSED_ON}
        return Response(got.content, got.status_code, headers)

    return Starlette(routes=[Route("/v1/fleet/{method}", forward, methods=["POST"])])


def client_for(port: int, authority: Path) -> httpx.AsyncClient:
    trust = ssl.create_default_context(cafile=authority)
    return httpx.AsyncClient(
        base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=300, trust_env=False
    )
