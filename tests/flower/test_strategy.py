"""The real Strategy and ClientApp, joined by a grid that delivers within this process."""

import uuid
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest
import torch
from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Error,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.serverapp import strategy as flower

from fedlabelnoise import RunError, client_app
from fedlabelnoise.flower import exchange, records
from fedlabelnoise.flower.internals import unserialised
from fedlabelnoise.flower.mailboxes import RayMailboxes
from fedlabelnoise.flower.strategy import CleanCountStrategy
from fedlabelnoise.running.loop import Run
from fedlabelnoise.running.preparing import prepare
from fedlabelnoise.strategies.overlay.mailbox import Mailbox
from tests.support import SMALL, distance, products


class DirectGrid:
    """Answers the last message first, and remembers all traffic."""

    def __init__(self):
        self.waiting, self.traffic = [], []

    def push_messages(self, messages):
        self.waiting = list(messages)
        for message in self.waiting:
            message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
        return [message.metadata.message_id for message in self.waiting]

    def pull_messages(self, ids):
        message = self.waiting.pop()
        reply = client_app.app(message, Context(1, 1, {}, RecordDict(), {}))
        self.traffic += [message, reply]
        return [reply]


class DirectMailbox(Mailbox):
    def serving(self, peers):
        return nullcontext()


@pytest.fixture
def strategy(tmp_path, monkeypatch, identity):
    def make(hosts=2, fingerprint=None, **keys):
        experiment = prepare(SMALL | {"out": tmp_path / uuid.uuid4().hex} | keys)
        mailbox = DirectMailbox() if experiment.topology else None
        monkeypatch.setattr(RayMailboxes, "join", lambda count: mailbox)
        run = runs.enter_context(Run(experiment, mailbox, lambda line: None))
        data = fingerprint or experiment.federation.fingerprint
        run_info = records.RunInfo(run.id, run.config, data, int(bool(mailbox)))
        return CleanCountStrategy(run, range(10, 10 + hosts), run_info), run

    with ExitStack() as runs:
        yield make


@pytest.mark.long
@pytest.mark.parametrize("method", ["fedtwin-knn", "cflmv", "dflmv", "pens-select"])
def test_any_number_of_hosts_gives_the_inline_engines_result(strategy, run, method):
    """flower#3328"""
    keys = {"method": method, "partition": "dirichlet", "correction_round": 2}
    keys |= {"clients": 6, "trainer": "batched", "cohort_size": 2, "train_samples": 400}
    expected = run(**keys)
    for hosts in (1, 3):
        ours, result = strategy(hosts, **keys)
        ours.start(grid := DirectGrid())
        assert products(result.folder.path) == products(expected.folder)
        assert result.folder.read_summary()["per_client"] == expected.summary["per_client"]
        assert len(grid.traffic) == 2 * hosts * (3 + 1)  # one exchange a round, and the closing


@pytest.mark.long
@pytest.mark.parametrize(("method", "through_server"), [("dflmv", False), ("cflmv", True)])
def test_weights_pass_through_the_server_app_only_under_a_server(strategy, method, through_server):
    strategy(method=method, correction_round=2)[0].start(grid := DirectGrid())
    arrays = any(message.content.array_records.keys() - {"run"} for message in grid.traffic)
    largest = max(sum(r.count_bytes() for r in m.content.values()) for m in grid.traffic)
    assert arrays == (largest > 10_000) == through_server  # the model has 69,000 bytes


@pytest.mark.long
@pytest.mark.parametrize(
    ("rule", "theirs"),
    [
        ("fedavg", flower.FedAvg),
        ("median", flower.FedMedian),
        ("trimmed-mean", flower.FedTrimmedAvg),
    ],
)
def test_our_rules_equal_flowers_on_the_same_replies(strategy, rule, theirs):
    ours, result = strategy(server_rule=rule, clients=6, partition="dirichlet", warmup_rounds=0)
    messages = ours.configure_train(1, ArrayRecord(), ConfigRecord(), None)
    replies = list(exchange.exchange(DirectGrid(), messages, "", 60))
    updates = [each.update for reply in replies for each in records.unpack_replies(reply.content)]
    stock = [
        {"w": records.to_record(u.models["global"]), "n": MetricRecord({"num-examples": u.kept})}
        for u in updates
    ]
    stock = [Message(RecordDict(content), reply_to=messages[0]) for content in stock]
    expected = theirs().aggregate_train(1, stock)[0]
    ours.aggregate_train(1, replies)
    assert len({update.kept for update in updates}) == 6
    assert distance(result.coordinator.model, records.from_record(expected)) < 1e-6


def test_batch_norms_counter_survives_the_records():
    """flower#611"""
    sent = {name: value.numpy() for name, value in torch.nn.BatchNorm1d(2).state_dict().items()}
    received = records.from_record(records.to_record(sent))
    assert [(a.shape, a.dtype) for a in received.values()] == [
        (a.shape, a.dtype) for a in sent.values()
    ]


@pytest.mark.parametrize("values", [np.array(7), np.arange(6, dtype=np.float32).reshape(2, 3).T])
def test_an_unserialised_array_looks_like_flowers_own_on_a_network(values):
    ours, theirs = unserialised.Array(values), Array(values)
    assert ours.numpy() is values
    assert ours.deflate() == theirs.deflate()  # it names the content by its hash


def test_a_host_with_other_data_ends_the_run(strategy):
    with pytest.raises(RunError, match="round 1: its data differs from the server's"):
        strategy(fingerprint="other")[0].start(DirectGrid())


def test_a_host_that_cannot_see_the_run_folder_ends_the_run(strategy):
    ours, run = strategy()
    run.folder.config.unlink()
    with pytest.raises(RunError, match="folder that all machines share"):
        ours.start(DirectGrid())


def test_an_error_reply_ends_the_run_without_waiting_for_the_rest(strategy):
    grid = DirectGrid()
    grid.pull_messages = lambda ids: [Message(Error(0, "it died"), reply_to=grid.waiting.pop())]
    with pytest.raises(RunError, match="A host failed in round 1: it died"):
        strategy()[0].start(grid)
    assert len(grid.waiting) == 1


def test_every_wait_has_a_limit(strategy, monkeypatch):
    """flower#4147"""
    grid = DirectGrid()
    grid.pull_messages, grid.get_node_ids = lambda ids: [], lambda: [1]
    with pytest.raises(RunError, match="2 of the hosts gave no reply in round 1"):
        strategy(round_timeout=0.05)[0].start(grid)
    monkeypatch.setattr(exchange, "START_SECONDS", 0.05)
    with pytest.raises(RunError, match="Only 1 of 2 nodes"):
        exchange.wait_for_nodes(grid, 2)
