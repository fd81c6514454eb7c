"""The coordinator's side of a run: plan, take the replies, keep the record.

Every engine drives the same loop:

    with Run(...) as run:
        for round in run.exchanges:
            plan = run.plan(round)
            <send the plan to the hosts>
            run.catch_up()
            run.complete(plan, <their replies>)
"""

import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import safetensors.numpy
import torch

from fedlabelnoise.arrays import Snapshot, Weights
from fedlabelnoise.clients.messages import GLOBAL, INITIAL, Plan, Update, posted_name
from fedlabelnoise.data.schema_file import as_yaml
from fedlabelnoise.errors import RunError, describe
from fedlabelnoise.files import write_atomically
from fedlabelnoise.models.files import read_model
from fedlabelnoise.overlay.mailbox import Mailboxes
from fedlabelnoise.runs import checkpoint, cohorts, resuming
from fedlabelnoise.runs.board import Board
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import Line, RunFolder, stored_keys
from fedlabelnoise.runs.record import Record
from fedlabelnoise.runs.scoring import Examiner, Reply, is_evaluated
from fedlabelnoise.strategies.coordinator import Outcome
from fedlabelnoise.strategies.rules import average

SKIPS_IN_A_ROW = 5
"""A run fails once this many rounds in a row are skipped, or all of a shorter run's."""


class Run:
    """Holds the run folder during a `with` block, and has filled it after the last exchange.

    If the block fails, the cause is left in `error.txt`.
    """

    def __init__(
        self, experiment: Experiment, mailboxes: Mailboxes | None, on_round: Callable[[Line], None]
    ) -> None:
        self.experiment, self.config, self.mailboxes = experiment, experiment.config, mailboxes
        self.id = uuid.uuid4().hex
        self.folder = RunFolder(Path(self.config.out))
        self.coordinator = experiment.coordinator()
        self.exchanges = range(1, self.config.rounds + 2)
        """The rounds that are left, and then the closing pass."""
        device = self.config.device if torch.cuda.is_available() else "cpu"
        self._examiner = Examiner(experiment.federation, experiment.network_on(device))
        self._record = Record(experiment, self.folder, self._announce)
        self._listeners = [on_round]
        self._skips, self._last_skip, self._has_trained = 0, "", False
        self._lock = ExitStack()
        self._behind: tuple[int, Snapshot] | None = None
        """The last round and the coordinator's state after it, until they are on disk."""

    def __enter__(self) -> "Run":
        if not self.config.resume:
            self.folder.claim(self.config)
        with ExitStack() as stack:
            stack.enter_context(self.folder.lock())
            if self.config.resume and (saved := resuming.rewind(self.folder, self.config)):
                self._restore(saved)
            if (schema := self.experiment.task.schema) and not self.folder.schema.exists():
                write_atomically(self.folder.schema, as_yaml(schema))
            self._checkpoint(self.exchanges.start - 1, self.coordinator.snapshot())
            if self.config.tensorboard:
                board = Board(
                    self.folder.board, range(self.exchanges.start, self.exchanges.stop - 1)
                )
                self._listeners.append(stack.enter_context(closing(board)).add)
            self._lock = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock, suppress(RunError):
            if isinstance(error, Exception):
                self._record.flush()
                write_atomically(self.folder.error, f"{describe(error)}\n".encode())

    def plan(self, round: int) -> Plan:
        plan, sizes = self.coordinator.plan(round), self.experiment.federation.sizes
        plan = replace(
            plan, instructions=cohorts.form(plan.instructions, sizes, self.config.cohort_size or 1)
        )
        if self.mailboxes:
            reads = {each.client: each.reads for each in plan.instructions}
            self.mailboxes.admit(reads, self.coordinator.unread())
        return self._with_relayed_models(plan) if self.config.sites else plan

    def complete(self, plan: Plan, replies: Sequence[Reply]) -> None:
        """Aggregate and record one exchange. Raise a `RunError` if the run cannot go on."""
        self.catch_up()
        updates = [reply.update for reply in replies]
        if self.config.sites:
            updates = [self._relay(plan, update) for update in updates]
        outcome = self.coordinator.aggregate(plan, updates)
        scores = {r.update.client: r.scores for r in sorted(replies, key=lambda r: r.update.client)}
        self._record.complete_previous(list(scores.values()))
        if plan.closing:
            self._finish(plan, outcome)
            self._record.close(plan, outcome, scores)
            return
        self._record.add(plan, outcome, scores)
        self._watch_skips(plan, outcome)
        self._behind = plan.round, self.coordinator.snapshot()

    def catch_up(self) -> None:
        """Evaluate and commit the last round. The hosts can be training the next meanwhile."""
        if self._behind is None:
            return
        (round, state), self._behind = self._behind, None
        if (model := self.coordinator.model) is not None and not self.config.sites:
            evaluated = is_evaluated(round, self.config)
            self._record.flush(self._examiner.accuracy(model) if evaluated else None)
        self._checkpoint(round, state)

    def _with_relayed_models(self, plan: Plan) -> Plan:
        """Sites cannot reach the mailboxes, so under gossip the plan carries their letters."""
        if self.mailboxes is None:
            return plan
        models: dict[str, Weights] = {}
        for each in plan.instructions:
            if INITIAL in each.reads - models.keys():
                models[INITIAL] = self.experiment.initial_model()
            parcels = self.mailboxes.read(each.client, each.reads - models.keys())
            models |= {name: safetensors.numpy.load(parcel) for name, parcel in parcels.items()}
        return replace(plan, models=models)

    def _relay(self, plan: Plan, update: Update) -> Update:
        """Under gossip, put a site's model where a simulated peer would put it itself."""
        if self.mailboxes is None or update.error or not update.models:
            return update
        model = update.models[GLOBAL]
        if plan.closing:
            path = self.folder.peer_model(self.experiment.federation.names[update.client])
            write_atomically(path, self._saved(model))
        else:
            name = posted_name(update.client, plan.round)
            self.mailboxes.post(name, safetensors.numpy.save(model))
        return replace(update, models={})

    def _announce(self, line: Line) -> None:
        for listener in self._listeners:
            listener(line)

    def _checkpoint(self, round: int, coordinator: Snapshot) -> None:
        """Commit a round. The files that the last checkpoint needs stay until this one is whole.

        Clients saved their state during the round, each beside those that it may go back to.
        """
        unread = self.coordinator.unread()
        if self.mailboxes:
            self.mailboxes.save(self.folder.mail, unread)
        snapshot = {
            "round": round,
            "id": self.id,
            "config": stored_keys(self.config),
            "digests": self.experiment.digests,
            "coordinator": coordinator,
            "record": self._record.snapshot(),
            "skips": (self._skips, self._last_skip, self._has_trained),
        }
        checkpoint.write(self.folder.checkpoint, snapshot)
        for path in self.folder.mail.glob("*"):
            if path.stem not in unread:
                path.unlink()

    def _restore(self, saved: Snapshot) -> None:
        self.id, self.exchanges = saved["id"], self.exchanges[saved["round"] :]
        self.coordinator.restore(saved["coordinator"])
        self._record.restore(saved["record"])
        self._skips, self._last_skip, self._has_trained = saved["skips"]
        if self.mailboxes:
            self.mailboxes.load(self.folder.mail, self.coordinator.unread())

    def _watch_skips(self, plan: Plan, outcome: Outcome) -> None:
        if outcome.skipped:
            self._skips += 1
            self._last_skip = (
                f"{outcome.skipped}. {' '.join(self._record.problems(plan, outcome)[:1])}".strip()
            )
        elif any(update.kept for update in outcome.updates):
            self._skips, self._has_trained = 0, True
        never = plan.round == self.config.rounds and not self._has_trained
        if self._skips >= SKIPS_IN_A_ROW or (never and self._skips):
            raise RunError(
                f"Stopped in round {plan.round} after {self._skips} skipped in a row: "
                f"{self._last_skip}"
            )

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        finished = [update for update in outcome.updates if not update.error]
        if not finished:
            cause = self._record.problems(plan, outcome)[0]
            raise RunError(f"No client could list its labels. {cause}")
        model = self.coordinator.model or self._mean_of_peers(finished)
        write_atomically(self.folder.model, self._saved(model))

    def _saved(self, model: Weights) -> bytes:
        return self.experiment.network.saved(self.experiment.task, model)

    def _mean_of_peers(self, peers: Sequence[Update]) -> Weights:
        """Average the peers' final models by sample count, reading one file at a time."""
        names = self.experiment.federation.names
        sizes = [peer.samples or 1 for peer in peers]  # withheld under privacy
        files = (read_model(self.folder.peer_model(names[peer.client])) for peer in peers)
        return average((saved.weights for saved in files if saved), sizes)
