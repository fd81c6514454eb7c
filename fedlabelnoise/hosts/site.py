"""A deployed site: a host with one client, which decides what leaves the device."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import torch

from fedlabelnoise.clients.step import DivergedError
from fedlabelnoise.clients.store import Store
from fedlabelnoise.config.keys import Is, RunConfig, keys_that
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.errors import FedLabelNoiseError, InputError, describe
from fedlabelnoise.evaluation.scores import Scores
from fedlabelnoise.experiment.experiment import Experiment, check_accountant
from fedlabelnoise.experiment.federation import Federation, load_dataset
from fedlabelnoise.files import write_atomically
from fedlabelnoise.hosts.consent import RefusalError, check_consent
from fedlabelnoise.hosts.host import Host
from fedlabelnoise.hosts.reply import Reply
from fedlabelnoise.hosts.sent_log import SentLog
from fedlabelnoise.hosts.site_outlet import SiteOutlet, release
from fedlabelnoise.hosts.site_settings import SiteSettings
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.models.network import choose_device
from fedlabelnoise.outputs.folder import FORMAT, RunFolder
from fedlabelnoise.outputs.summary import accuracy_figures, detection_figures, noise_figures
from fedlabelnoise.protocol import Plan
from fedlabelnoise.user_code import source_file

logger = logging.getLogger(__name__)


def local_config(config: RunConfig, settings: SiteSettings) -> RunConfig:
    """Lay the site's keys over the run's. No path that the server sends is used as it is."""
    keys = config.as_keys() | dict.fromkeys(keys_that(Is.LOCAL)) | dict(settings.keys)
    if config.topology != "star":
        keys["topology"] = "complete"  # the plans name a site's neighbours
    if file := source_file(config.model):
        keys["model"] = f"{file.stem}:{config.model.rpartition(':')[2]}"
    if is_file(config.p_model):
        keys["p-model"] = str(Path(keys["weights-dir"] or "", Path(config.p_model).name))
    local = parse(keys)
    return local.with_keys({"device": choose_device(local.device, torch.cuda.is_available())})


@dataclass(frozen=True)
class Site:
    settings: SiteSettings
    run_id: str
    config: RunConfig
    """As the server sent it."""
    schema: Schema

    @property
    def sent(self) -> SentLog:
        return SentLog(self.settings.out / "sent.jsonl")

    def serve(self, plan: Plan) -> Reply:
        """Answer a plan with what may leave the site."""
        return release(self._attempt(plan), plan, self.config, self.run_id, self.sent)

    def _attempt(self, plan: Plan) -> Reply:
        """Whatever goes wrong, the details stay in the site's own log."""
        client = plan.instructions[0].client
        try:
            return self._serve(plan, client)
        except RefusalError as error:
            logger.warning("Round %d: the server is told that %s.", plan.round, error)
            cause = str(error)
        except DivergedError as error:
            logger.error("Round %d: %s", plan.round, error)
            cause = "its training diverged; try a lower lr"
        except FedLabelNoiseError as error:
            logger.error("Round %d: %s", plan.round, error)
            fault = "its data or settings were refused" if isinstance(error, InputError) else None
            cause = f"{fault or 'its step failed'}; its own log says why"
        except Exception as error:
            logger.exception("Round %d: %s", plan.round, describe(error))
            cause = "its step failed; its own log says why"
        return Reply.failure(client, cause)

    def _serve(self, plan: Plan, client: int) -> Reply:
        (instruction,) = plan.instructions
        releases = self.sent.releases(self.run_id) + instruction.train
        config = local_config(self.config, self.settings)
        check_accountant(config)
        check_consent(config, self.settings, releases)
        federation = Federation.deployed(config, load_dataset(config, self.schema), client)
        folder = self._folder(config, federation)
        experiment = Experiment.of(config.with_keys({"out": str(folder.path)}), federation)
        store, notes = Store(folder.state, self.run_id, federation.fingerprint), []
        if instruction.state_round and not store.has(client, instruction.state_round):
            plan = replace(plan, instructions=(replace(instruction, state_round=0),))
            notes.append("it has lost its state, and starts afresh")
        outlet = SiteOutlet(folder, is_peer=experiment.topology is not None)
        (reply,) = Host(experiment, self.run_id, None, outlet).serve(plan)
        for note in reply.scores.notes:
            logger.warning("%s", note)
        if plan.closing:
            self._summarise(folder, experiment, reply.scores, plan.round - 1, releases)
        else:
            logger.info("Round %d of %d is done.", plan.round, config.rounds)
        return reply.updated(notes=(*reply.update.notes, *notes))

    def _folder(self, config: RunConfig, federation: Federation) -> RunFolder:
        """Find or make this run's folder. The site's data may not change within a run."""
        out, tag = self.settings.out, self.run_id[:8]
        path = next(out.glob(f"*-{tag}"), out / f"{datetime.now():%Y%m%d-%H%M%S}-{tag}")
        folder, mark = RunFolder(path), path / "data.sha256"
        if not mark.exists():
            logger.info("Joining a run of %s, in %s", config.method, path)
            for note in federation.dataset.notes:
                logger.warning("%s", note)
            folder.replace_config(config)
            write_atomically(mark, federation.fingerprint.encode())
        if mark.read_text() != federation.fingerprint:
            raise InputError(
                f"The training data or reviewed labels have changed since {path} was started. "
                "Put them back, or wait for a new run."
            )
        return folder

    def _summarise(
        self, folder: RunFolder, experiment: Experiment, scores: Scores, rounds: int, releases: int
    ) -> None:
        """Write the site's own `summary.json`, with the figures by class that it never sends."""
        names, privacy = experiment.task.class_names, experiment.privacy
        summary = {"format": FORMAT, "method": self.config.method, "rounds": rounds}
        summary |= accuracy_figures(scores.after_merge, names)
        summary |= detection_figures([scores.detection] if scores.detection else [], names)
        summary |= noise_figures(scores.noise, names)
        summary |= {"epsilon": privacy and privacy.epsilon(releases)}
        summary |= {"warnings": [*experiment.federation.dataset.notes, *scores.notes]}
        folder.write_summary(summary)
        logger.info("The run is finished. The model and the label list are in %s", folder.path)
