"""Choose the encoder for a kind of data, and pass a data set through it once."""

from dataclasses import replace

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data.cache import Cache
from fedlabelnoise.data.types import Backbone, Dataset, Samples, Task
from fedlabelnoise.encoders.base import AsTheyAre, Encoder
from fedlabelnoise.encoders.images import DEFAULT_SIZE, BackboneFeatures, Pixels
from fedlabelnoise.models.choice import is_timm


def encoder_for(raw: Task, backbone: Backbone | None, config: RunConfig) -> Encoder:
    """`raw` describes the samples as they are read."""
    if backbone:
        return BackboneFeatures(raw, backbone, config)
    return Pixels(raw) if len(raw.shape) == 3 else AsTheyAre(raw)


def encoded(dataset: Dataset, config: RunConfig) -> Dataset:
    """Encode every sample once. Later runs, and every process of this one, map the result."""
    task, backbone = dataset.task, None
    if is_timm(config.model):
        task = replace(task, mean=0, std=1)  # the network scales pixels itself
        if config.freeze:
            size = config.image_size or max(DEFAULT_SIZE, task.shape[-1])
            backbone = Backbone(config.model, size)
    encoder, cache = encoder_for(task, backbone, config), Cache.at(config.cache_dir)
    train = _cached(dataset.train, encoder, cache)
    test = dataset.test and _cached(dataset.test, encoder, cache)
    if backbone:
        task = Task(train.x[:1].shape[1:], task.class_names, 1, 0, 1, task.schema, backbone)
    return replace(dataset, task=task, train=train, test=test)


def _cached(samples: Samples, encoder: Encoder, cache: Cache) -> Samples:
    if (key := encoder.cache_key(samples)) is None:
        return samples
    if not len(samples.x):  # a server needs only their width
        return replace(samples, x=next(encoder.blocks(samples)))
    return replace(samples, x=cache.array(key, len(samples.x), lambda: encoder.blocks(samples)))
