"""A deployed site: a host with one client, which decides what leaves the device."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import torch

from fedlabelnoise.clients.messages import Plan, Update
from fedlabelnoise.clients.store import Store
from fedlabelnoise.config import RunConfig, parse
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.errors import FedLabelNoiseError, InputError, describe
from fedlabelnoise.files import write_atomically
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.models.network import choose_device
from fedlabelnoise.runs.consent import RefusalError, check_consent
from fedlabelnoise.runs.experiment import Experiment, check_accountant
from fedlabelnoise.runs.federation import Federation, load_dataset
from fedlabelnoise.runs.folder import FORMAT, RunFolder
from fedlabelnoise.runs.host import Host
from fedlabelnoise.runs.scoring import Reply, Scores
from fedlabelnoise.runs.sent_log import SentLog
from fedlabelnoise.runs.site_settings import PATH_KEYS, SiteSettings
from fedlabelnoise.runs.summary import accuracy_figures, detection_figures, noise_figures
from fedlabelnoise.user_code import source_file

logger = logging.getLogger(__name__)

_NOT_FROM_THE_SERVER = (*PATH_KEYS, "schema", "partitioner", "device", "threads", "gpus", "resume")


def local_config(config: RunConfig, settings: SiteSettings) -> RunConfig:
    """Lay the site's keys over the run's. No path that the server sends is used as it is."""
    keys = config.as_keys() | dict.fromkeys(_NOT_FROM_THE_SERVER) | dict(settings.keys)
    keys["device"] = choose_device(parse(keys).device, torch.cuda.is_available())
    if config.topology != "star":
        keys["topology"] = "complete"  # the plans name a site's neighbours
    if file := source_file(config.model):
        keys["model"] = f"{file.stem}:{config.model.rpartition(':')[2]}"
    if is_file(config.p_model):
        keys["p-model"] = str(Path(keys["weights-dir"] or "", Path(config.p_model).name))
    return parse(keys)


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
        """Answer a plan. Whatever goes wrong, the details stay in the site's own log."""
        client = plan.instructions[0].client
        try:
            return self._serve(plan, client)
        except RefusalError as error:
            logger.warning("Round %d: the server is told that %s.", plan.round, error)
            cause = str(error)
        except FedLabelNoiseError as error:
            logger.error("Round %d: %s", plan.round, error)
            fault = "its data or settings were refused" if isinstance(error, InputError) else None
            cause = f"{fault or 'its step failed'}; its own log says why"
        except Exception as error:
            logger.exception("Round %d: %s", plan.round, describe(error))
            cause = "its step failed; its own log says why"
        return Reply(Update(client=client, error=cause))

    def _serve(self, plan: Plan, client: int) -> Reply:
        (instruction,) = plan.instructions
        releases = self.sent.releases(self.run_id) + instruction.train
        config = local_config(self.config, self.settings)
        check_accountant(config)
        check_consent(config, self.settings, releases)
        federation = Federation.deployed(config, load_dataset(config, self.schema), client)
        folder = self._folder(config, federation)
        experiment = Experiment.of(config.model_copy(update={"out": str(folder.path)}), federation)
        store, notes = Store(folder.state, self.run_id, federation.fingerprint), []
        if instruction.state_round and not store.has(client, instruction.state_round):
            plan = replace(plan, instructions=(replace(instruction, state_round=0),))
            notes.append("it has lost its state, and starts afresh")
        (reply,) = Host(experiment, self.run_id, None).serve(plan)
        if error := reply.update.error:
            if error.startswith("training diverged"):
                raise RefusalError("its training diverged; try a lower lr")
            raise FedLabelNoiseError(error)
        if plan.closing:
            self._summarise(folder, experiment, reply.scores, releases)
        else:
            logger.info("Round %d of %d is done.", plan.round, config.rounds)
        update = replace(reply.update, notes=(*reply.update.notes, *notes))
        return Reply(
            update, Scores(releases=releases) if experiment.privacy else reply.scores.totals()
        )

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
        self, folder: RunFolder, experiment: Experiment, scores: Scores, releases: int
    ) -> None:
        """Write the site's own `summary.json`, with the figures by class that it never sends."""
        names, privacy = experiment.task.class_names, experiment.privacy
        summary = {"format": FORMAT, "method": self.config.method, "rounds": self.config.rounds}
        summary |= accuracy_figures(scores.after_merge, names)
        summary |= detection_figures([scores.detection] if scores.detection else [], names)
        summary |= noise_figures(scores.noise, names)
        summary |= {"epsilon": privacy and privacy.epsilon(releases)}
        folder.write_summary(summary | {"warnings": list(experiment.federation.dataset.notes)})
        logger.info("The run is finished. The model and the label list are in %s", folder.path)
