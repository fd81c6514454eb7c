"""A host serves a plan: it sets each client up, runs the step, and stores what came of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import safetensors.numpy
import torch
from safetensors import SafetensorError

from fedlabelnoise.arrays import Weights, defect
from fedlabelnoise.clients.batched import Batched
from fedlabelnoise.clients.client import Client
from fedlabelnoise.clients.messages import GLOBAL, INITIAL, Instruction, Plan, Update, posted_name
from fedlabelnoise.clients.sgd import Sgd
from fedlabelnoise.clients.step import DivergedError, step, unjudged
from fedlabelnoise.clients.store import Store
from fedlabelnoise.clients.trainer import OneByOne
from fedlabelnoise.data.types import Rows, Selection
from fedlabelnoise.denoisers.base import Verdict
from fedlabelnoise.errors import RunError, describe
from fedlabelnoise.evaluation.noise_estimate import NoiseEstimate
from fedlabelnoise.files import write_atomically
from fedlabelnoise.models.inputs import resident
from fedlabelnoise.models.network import Network
from fedlabelnoise.overlay.mailbox import Mailboxes
from fedlabelnoise.runs import cohorts
from fedlabelnoise.runs.contact_sheets import write_sheet
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import RunFolder
from fedlabelnoise.runs.label_lists import LabelList
from fedlabelnoise.runs.scoring import Examiner, Reply, Scores, is_evaluated
from fedlabelnoise.strategies.merges import Offer, merged

logger = logging.getLogger(__name__)


@dataclass
class _Visit:
    client: Client
    unmerged: Weights
    notes: list[str] = field(default_factory=list)


class Host:
    """Can serve any client, as it keeps nothing of one in memory between plans."""

    def __init__(
        self,
        experiment: Experiment,
        run_id: str,
        mailboxes: Mailboxes | None,
        network: Network | None = None,
    ) -> None:
        """Hosts in one process each need a `network` of their own."""
        config = experiment.config
        self._experiment, self._mailboxes = experiment, mailboxes
        self._folder = RunFolder(Path(config.out))
        self._is_peer, self._is_site = experiment.topology is not None, bool(config.sites)
        if not self._folder.config.exists():
            raise RunError(
                f"A host cannot see the run folder {config.out}. On a cluster, set out to a "
                "folder that all machines share."
            )
        self._store = Store(self._folder.state, run_id, experiment.federation.fingerprint)
        self._network = network or experiment.network_on(config.device)
        self._examiner = Examiner(experiment.federation, self._network)
        self._sgd = Sgd(
            network=self._network,
            epochs=config.local_epochs,
            batch_size=config.batch_size,
            lr=config.lr,
            momentum=config.momentum,
            weight_decay=config.weight_decay,
            refilter=config.refilter,
            augment=config.augment,
            bfloat16=config.precision == "bfloat16",
        )
        batched = config.trainer == "batched"
        self._trainer = Batched(self._sgd) if batched else OneByOne(self._sgd)
        self._together = (batched and config.cohort_size) or 1

    def serve(self, plan: Plan) -> list[Reply]:
        """Answer each instruction. A client's failure is an answer; a `RunError` ends the run."""
        served = (self._attempt(plan, cohort) for cohort in cohorts.split(plan.instructions))
        return [reply for replies in served for reply in replies]

    def interrupt(self) -> None:
        """From another thread, end the training that is going on."""
        self._sgd.interrupted.set()

    def _attempt(self, plan: Plan, cohort: Sequence[Instruction]) -> list[Reply]:
        """If a cohort fails, serve its clients singly, so that only those at fault fail."""
        try:
            return self._serve_cohort(plan, cohort)
        except RunError:
            raise
        except Exception as error:
            if len(cohort) == 1:
                if not isinstance(error, DivergedError):
                    logger.exception("Client %d failed in round %d", cohort[0].client, plan.round)
                return [Reply(Update(client=cohort[0].client, error=describe(error)))]
            logger.info("Round %d: a cohort goes one by one after %s", plan.round, describe(error))
        return [reply for each in cohort for reply in self._attempt(plan, [each])]

    def _serve_cohort(self, plan: Plan, cohort: Sequence[Instruction]) -> list[Reply]:
        opened: dict[str, Weights] = {}
        visits = [self._arrive(plan, instruction, opened) for instruction in cohort]
        results = step([visit.client for visit in visits], self._experiment.recipe, self._trainer)
        replies = [self._leave(plan, v, *result) for v, result in zip(visits, results, strict=True)]
        return cohorts.pool(replies) if plan.pooled else replies

    def _arrive(self, plan: Plan, instruction: Instruction, opened: dict[str, Weights]) -> _Visit:
        """Load a client's data and state, and merge the models that reached it."""
        experiment, who = self._experiment, instruction.client
        models, notes = self._read(plan, instruction, opened)
        own, rows = models[instruction.start.name], experiment.federation.rows[who]
        client = Client(
            instruction=instruction,
            round=plan.round,
            seed=experiment.config.seed,
            task=experiment.task,
            partition=experiment.federation.partition(who),
            network=self._network,
            weights=own,
            voters=[models[s.name] for s in instruction.voters if s.name in models],
            state=self._store.load(who, instruction.state_round),
            cached=partial(self._store.cached, who),
            resident=None if self._resident is None else Selection(self._resident, rows),
            together=self._together,
        )
        if arrived := [
            Offer(source.client, models[source.name], source.count)
            for source in instruction.merge
            if source.name in models and source.client is not None
        ]:
            offer = Offer(who, own, instruction.start.count)
            chosen = experiment.recipe.merge(offer, arrived, client)
            client.weights = merged(chosen, experiment.rule, own)
        return _Visit(client, own, notes)

    def _read(
        self, plan: Plan, instruction: Instruction, opened: dict[str, Weights]
    ) -> tuple[dict[str, Weights], list[str]]:
        """Fetch an instruction's models, leaving out, with a note, any that is damaged.

        A cohort shares the models that it has `opened`, so that each is in memory once.
        """
        wanted = instruction.reads
        models = {name: plan.models[name] for name in wanted & plan.models.keys()}
        if INITIAL in wanted - models.keys():
            models[INITIAL] = self._initial
        posted = sorted(wanted - models.keys())
        parcels = self._mailboxes.read(instruction.client, posted) if self._mailboxes else {}
        notes = []
        for name, parcel in parcels.items():
            try:
                models[name] = opened[name] = opened.get(name) or self._open(parcel)
            except ValueError as problem:
                notes.append(f"ignored model {name} (peer@round) for {problem}")
        # A peer whose own model is damaged starts afresh, and the merge brings it back.
        if instruction.start.name not in models:
            models[instruction.start.name] = self._initial
        return models, notes

    def _open(self, parcel: bytes) -> Weights:
        try:
            model = safetensors.numpy.load(parcel)
        except SafetensorError as error:
            raise ValueError(f"unreadable content ({error})") from None
        if problem := defect(model, self._network.template):
            raise ValueError(problem)
        return model

    def _leave(self, plan: Plan, visit: _Visit, update: Update, verdict: Verdict) -> Reply:
        """Score the client, store its results, and under gossip post its model."""
        experiment, client, who = self._experiment, visit.client, update.client
        scores = Scores(vote=self._examiner.vote(who, verdict))
        if (self._is_peer or self._is_site) and is_evaluated(plan.round - 1, experiment.config):
            before = self._examiner.accuracy(visit.unmerged) if self._is_peer else None
            after = self._examiner.accuracy(client.weights)
            scores = replace(scores, before_merge=before, after_merge=after)
        if experiment.config.true_losses and update.models:
            probs = client.outputs(update.models[GLOBAL]).probs
            scores = replace(scores, losses=self._examiner.losses(who, verdict, probs))
        if experiment.privacy:
            update = experiment.privacy.protect(update, client.weights)
        if plan.closing:
            verdict = verdict if experiment.recipe.denoiser else unjudged(client)
            scores = replace(scores, detection=self._examiner.detection(who, verdict))
            if verdict.is_posterior:
                noise = NoiseEstimate.of(verdict.labels, client.partition.given)
                scores = replace(scores, noise=noise)
            self._write_results(client, verdict)
            if self._is_peer and self._is_site:  # the server cannot read it from this disk
                update = replace(update, models={GLOBAL: client.weights})
        elif any(client.state.values()):
            keep = client.instruction.state_round, client.instruction.checkpoint_round
            self._store.save(who, plan.round, client.state, keep)
            update = replace(update, saved_state=True)
        if self._mailboxes and update.models:
            parcel = safetensors.numpy.save(update.models[GLOBAL])
            self._mailboxes.post(posted_name(who, plan.round), parcel)
            update = replace(update, models={})
        return Reply(replace(update, notes=(*visit.notes, *update.notes)), scores)

    def _write_results(self, client: Client, verdict: Verdict) -> None:
        folder, federation = self._folder, self._experiment.federation
        name = federation.names[who := client.instruction.client]
        if self._is_peer or self._is_site:
            path = folder.model if self._is_site else folder.peer_model(name)
            write_atomically(path, self._network.saved(client.task, client.weights))
        LabelList(folder.label_list(name), federation, who).write(verdict)
        write_sheet(folder.sheet(name), federation, who, verdict)

    @cached_property
    def _resident(self) -> Rows | None:
        """On a GPU, the raw training set: copied there once, if it fits a fifth of the room."""
        if (device := self._network.device).type != "cuda":
            return None
        room = torch.cuda.mem_get_info()[0] // 5
        return resident(self._experiment.federation.dataset.train.x, device, room)

    @cached_property
    def _initial(self) -> Weights:
        return self._experiment.initial_model()
