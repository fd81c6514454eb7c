"""Plans and replies as Flower records: weights as `ArrayRecord`s, all else as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import TypeAdapter, with_config

from fedlabelnoise.arrays import Weights
from fedlabelnoise.clients.messages import Instruction, Plan
from fedlabelnoise.config import RunConfig
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.engines.resources import Gpu
from fedlabelnoise.errors import RunError
from fedlabelnoise.runs.scoring import Reply

T = TypeVar("T")


@dataclass(frozen=True)
class Briefing:
    """What a host needs to join a run. It comes with each plan, as workers are not fixed."""

    run_id: str
    config: RunConfig
    fingerprint: str
    mailboxes: int
    """How many mailbox actors there are; 0 under a server."""
    schema: Schema | None = field(default=None, compare=False)
    """In a deployment, how each site is to read its files."""


@dataclass(frozen=True)
class Greeting:
    """A node's answer to the ServerApp's first message."""

    nodes: int
    cores: int
    gpus: int
    gpu: Gpu | None


@dataclass(frozen=True)
class _Order:
    briefing: Briefing
    round: int
    closing: bool
    instructions: tuple[Instruction, ...]
    pooled: bool = False


@with_config({"arbitrary_types_allowed": True})  # the type of weights, which travel apart
@dataclass(frozen=True)
class _Answer:
    replies: tuple[Reply, ...] = ()
    fatal: str | None = None


_ADAPTERS: dict[type, TypeAdapter[Any]] = {k: TypeAdapter(k) for k in (Greeting, _Order, _Answer)}


def pack(body: object, models: Mapping[str, Weights] | None = None) -> RecordDict:
    text = _ADAPTERS[type(body)].dump_json(body, by_alias=True)
    content = RecordDict({"body": ConfigRecord({"json": text})})
    for name, weights in (models or {}).items():
        content[f"model/{name}"] = to_record(weights)
    return content


def unpack(content: RecordDict, kind: type[T]) -> tuple[T, dict[str, Weights]]:
    text = content.config_records["body"]["json"]
    assert isinstance(text, bytes)
    records = content.array_records.items()
    models = {name.removeprefix("model/"): from_record(record) for name, record in records}
    return _ADAPTERS[kind].validate_json(text), models


def to_record(weights: Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def from_record(record: ArrayRecord) -> Weights:
    return {name: array.numpy() for name, array in record.items()}


def pack_plan(briefing: Briefing, plan: Plan) -> RecordDict:
    order = _Order(briefing, plan.round, plan.closing, plan.instructions, plan.pooled)
    return pack(order, plan.models)


def unpack_plan(content: RecordDict) -> tuple[Briefing, Plan]:
    order, models = unpack(content, _Order)
    return order.briefing, Plan(
        round=order.round,
        closing=order.closing,
        instructions=order.instructions,
        models=models,
        pooled=order.pooled,
    )


def pack_replies(replies: Sequence[Reply]) -> RecordDict:
    updates = [reply.update for reply in replies]
    models = {f"{u.client}/{name}": model for u in updates for name, model in u.models.items()}
    return pack(_Answer(tuple(_with_models(reply, {}) for reply in replies)), models)


def reply_as_json(reply: Reply) -> Any:
    """Give all that a reply holds beside its weights, as it travels."""
    answer = _Answer((_with_models(reply, {}),))
    return _ADAPTERS[_Answer].dump_python(answer, mode="json")["replies"][0]


def reply_from_json(body: Any) -> Reply:
    reply: Reply = _ADAPTERS[_Answer].validate_python({"replies": [body]}).replies[0]
    return reply


def pack_failure(cause: str) -> RecordDict:
    """Report a host's failure in our own words. Flower would wrap them in a traceback."""
    return pack(_Answer(fatal=cause))


def unpack_replies(content: RecordDict) -> list[Reply]:
    """Return a host's replies, or raise the failure that it reported."""
    answer, models = unpack(content, _Answer)
    if answer.fatal is not None:
        raise RunError(answer.fatal)
    by_client: dict[int, dict[str, Weights]] = {}
    for key, model in models.items():
        client, name = key.split("/", 1)
        by_client.setdefault(int(client), {})[name] = model
    return [_with_models(r, by_client.get(r.update.client, {})) for r in answer.replies]


def _with_models(reply: Reply, models: Mapping[str, Weights]) -> Reply:
    return replace(reply, update=replace(reply.update, models=models))
