"""Apply a finished run's model to new samples, read as its training samples were."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedlabelnoise.arrays import Array, Floats, defect
from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.keys import Is, RunConfig, keys_that
from fedlabelnoise.config.parsing import parse, spell
from fedlabelnoise.data.files import listing
from fedlabelnoise.data.files.images import ImageArray
from fedlabelnoise.data.files.reviews import ids_of
from fedlabelnoise.data.schema import Images, Schema
from fedlabelnoise.data.spelling import escape
from fedlabelnoise.data.types import Samples, Task
from fedlabelnoise.encoders.encoding import encoder_for
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment import user_data
from fedlabelnoise.files import write_csv
from fedlabelnoise.models.files import SavedModel, read_model
from fedlabelnoise.models.network import Network
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.user_code import is_function


@dataclass(frozen=True)
class Predictions:
    """One entry for each sample, in the input's order."""

    ids: list[str]
    labels: list[str]
    confidences: Floats
    """The model's probability of that label."""
    warnings: list[str]

    def write(self, path: Path) -> None:
        rows = (
            [escape(id), escape(label), f"{confidence:.6f}"]
            for id, label, confidence in zip(self.ids, self.labels, self.confidences, strict=True)
        )
        write_csv(path, chain([["id", "label", "confidence"]], rows))


def predict(folder: RunFolder, source: Path, keys: Mapping[str, Any]) -> Predictions:
    saved, config = _open(folder, {spell(key): value for key, value in keys.items()})
    task, notes = saved.task, list[str]()
    network = Network(saved.architecture, task.shape, task.classes)
    if problem := defect(saved.weights, network.template):
        raise InputError(f"{folder.model} does not fit {saved.architecture}: it has {problem}.")
    schema = task.schema or _benchmark_schema(task)
    found = listing.read(source, config, schema, labelled=False)
    if task.schema is None and isinstance(found.inputs, ImageArray):
        white = 1 if found.inputs.x.max() <= 1 else task.peak
        pixels = replace(found.inputs, x=found.inputs.x.astype(np.float32) / white)
        found = replace(found, inputs=pixels)
    samples = user_data.inputs_of(found, schema, config, notes)
    labels, confidences = [], []
    for inputs in _inputs(samples, task, schema, config):
        probs = network.outputs(saved.weights, torch.from_numpy(inputs)).probs
        labels += [task.class_names[label] for label in probs.argmax(axis=1).tolist()]
        confidences.append(probs.max(axis=1))
    ids = ids_of(samples, np.arange(len(labels)))
    return Predictions(ids, labels, np.concatenate(confidences), notes)


def _open(folder: RunFolder, keys: dict[str, Any]) -> tuple[SavedModel, RunConfig]:
    settable = keys_that(Is.FOR_PREDICT)
    if others := keys.keys() - set(settable):
        raise InputError(f"predict does not take {min(others)}, only {', '.join(settable)}.")
    if not folder.model.is_file() or (saved := read_model(folder.model)) is None:
        raise InputError(f"{folder.path} holds no finished run: it has no {folder.model.name}.")
    config = parse((read_yaml(folder.config) if folder.config.exists() else {}) | keys)
    if is_function(saved.architecture):
        if "model" not in keys:  # a run folder may come from anyone
            raise InputError(
                f"This run's network is built by the code in {saved.architecture}. To run that "
                f"code, name it yourself: --set model={saved.architecture}"
            )
        saved = replace(saved, architecture=config.model)
    return saved, config


def _benchmark_schema(task: Task) -> Schema:
    channels, height, width = task.shape if not task.backbone else (3, *[task.backbone.size] * 2)
    form = Images(channels=channels, height=height, width=width)
    return Schema(classes=task.class_names, images=form)


def _inputs(samples: Samples, task: Task, schema: Schema, config: RunConfig) -> Iterator[Array]:
    blocks = encoder_for(user_data.task_of(schema), task.backbone, config).blocks(samples)
    if task.backbone:
        return blocks
    return map((replace(task, peak=255) if schema.images else task).inputs, blocks)
