import httpx
import pytest
from starlette.testclient import TestClient

from fedlabelnoise.deployment import proxy


@pytest.fixture
def through():
    """A client in front of the gate, and the requests that reach the SuperLink behind it."""
    reached = []

    def superlink(request):
        reached.append(request)
        return httpx.Response(201, content=request.content[::-1], headers={"x-answer": "yes"})

    behind = httpx.AsyncClient(transport=httpx.MockTransport(superlink), base_url="https://mock")
    return TestClient(proxy.fleet_proxy(behind)), reached


def test_a_nodes_request_passes_with_its_signature(through):
    client, reached = through
    answer = client.post("/v1/fleet/pull-messages", content=b"abc", headers={"signature": "s"})
    assert (answer.status_code, answer.content, answer.headers["x-answer"]) == (201, b"cba", "yes")
    assert (reached[0].url.path, reached[0].headers["signature"]) == (
        "/v1/fleet/pull-messages",
        "s",
    )


@pytest.mark.parametrize(
    "path",
    ["/v1/control/start-run", "/v1/runtime/pull-task-input", "/v1/fleet/..%2Fcontrol%2Fx", "/docs"],
)
def test_nothing_else_passes(through, path):
    client, reached = through
    assert (client.post(path).status_code, reached) == (404, [])


def test_an_oversized_request_does_not_pass(through, monkeypatch):
    client, reached = through
    monkeypatch.setattr(proxy, "MAX_BYTES", 2)
    assert (client.post("/v1/fleet/push-object", content=b"abc").status_code, reached) == (413, [])
