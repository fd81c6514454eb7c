"""Agree on a schema before a deployment's first round: the server's side, and a site's."""

import logging
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from flwr.app import RecordDict

from fedlabelnoise.arrays import Array, defect
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.data.schema import Schema
from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.flower.reply_collector import ReplyCollector, Trip
from fedlabelnoise.engines.flower.secagg_plus.aggregator import Aggregator, Question
from fedlabelnoise.engines.flower.secagg_plus.participant import Summand
from fedlabelnoise.engines.flower.site_replies import read_reply
from fedlabelnoise.errors import InputError, RunError
from fedlabelnoise.experiment import user_data
from fedlabelnoise.hosts import statistics
from fedlabelnoise.hosts.consent import check_statistics
from fedlabelnoise.hosts.reply import Reply
from fedlabelnoise.hosts.site import Site, local_config
from fedlabelnoise.hosts.site_outlet import Outgoing
from fedlabelnoise.hosts.statistics import DRAFT, MOMENTS, RANKS, Draft
from fedlabelnoise.protocol import Update
from fedlabelnoise.secure_aggregation import rules
from fedlabelnoise.server import pooled_scaling, schema_merging

logger = logging.getLogger(__name__)

QUESTIONS = (DRAFT, RANKS, MOMENTS)
_SERIES = "statistics for the schema"


def agree_schema(collector: ReplyCollector, config: RunConfig) -> Schema:
    """Give the schema that the sites' rows would get as one table. Every site must answer."""
    if config.dp_epsilon:
        raise InputError(
            "dp-epsilon needs a schema that is public, as the sites' statistics carry no noise. "
            "Set the key schema."
        )
    if config.secure_aggregation and (reason := rules.shortage(config)):
        raise InputError(f"secure-aggregation cannot serve this run: {reason}.")
    run_info = records.RunInfo(uuid.uuid4().hex, config, "", 0)
    try:
        drafts = _drafts(collector, run_info)
        if disputed := schema_merging.disputed(drafts):
            asked = Schema(classes=(), columns=disputed)
            drafts = _drafts(collector, replace(run_info, schema=asked))
        schema = schema_merging.merged(drafts, notes := list[str]())
        for note in notes:
            logger.warning("%s", note)
        add_up = partial(_add_up, collector, replace(run_info, schema=schema))
        return pooled_scaling.scaled(schema, add_up)
    except RunError as error:
        advice = "The key schema can name a file instead."
        raise RunError(f"The sites could not agree on a schema. {error} {advice}") from None


def answer(site: Site, request: records.Request, asked: Mapping[str, Array]) -> Outgoing | Summand:
    """At a site, give a draft, or its part of a sum: as a `Summand` if that is to be masked."""
    question, config = request.step, local_config(site.config, site.settings)
    check_statistics(config, site.settings)
    listing = site.loaded.get(config, _SERIES, lambda: user_data.training_listing(config))
    done = Reply(Update(client=site.client))
    if question == DRAFT:
        draft = statistics.draft(config, listing, site.schema)
        logger.info("The server is told the names of the classes, columns and categories.")
        return Outgoing(done, {DRAFT: draft.as_array()}, {"step": DRAFT, DRAFT: draft.as_json()})
    assert site.schema
    figures = {question: statistics.figures(question, asked, listing, site.schema)}
    if not config.secure_aggregation:
        return Outgoing(done.updated(arrays=figures), details={"step": question})
    vector = statistics.layout(question, asked).encode(figures)
    details = {"masked": {question: list(figures[question].shape)}}
    return Summand(vector, _digest(request, asked), _SERIES, details)


def _drafts(collector: ReplyCollector, run_info: records.RunInfo) -> dict[str, Draft]:
    def objection(reply: Reply) -> None:
        Draft.from_array(reply.update.arrays[DRAFT])  # raises if it is none

    answers = collector.gather(_trip(run_info, DRAFT, {}, objection)).answers
    return {
        name: Draft.from_array(answers[site].update.arrays[DRAFT])
        for site, name in enumerate(run_info.config.site_names)
    }


def _add_up(
    collector: ReplyCollector, run_info: records.RunInfo, question: str, asked: Mapping[str, Array]
) -> Array:
    layout = statistics.layout(question, asked)
    total = np.zeros(layout.fields[question].shape)
    trip = _trip(
        run_info, question, asked, lambda r: defect({**r.update.arrays}, {question: total})
    )
    if run_info.config.secure_aggregation:
        digest = _digest(records.Request(run_info, 0, 0, question), asked)
        masked = Question(trip, digest, _SERIES, layout.words)
        return layout.decode(Aggregator(collector, run_info, None).add_up(masked).vector)[question]
    for _, reply in sorted(collector.gather(trip).answers.items()):
        total += reply.update.arrays[question]
    return total


def _trip(
    run_info: records.RunInfo,
    question: str,
    asked: Mapping[str, Array],
    objection: Callable[[Reply], str | None],
) -> Trip[Reply]:
    def message_for(site: int) -> RecordDict:
        return records.pack_request(records.Request(run_info, site, 0, question), asked)

    sites = frozenset(range(len(run_info.config.site_names)))
    read = partial(read_reply, objection=objection)
    return Trip(0, f"the schema's {question}", sites, message_for, read, minimum=len(sites))


def _digest(request: records.Request, asked: Mapping[str, Array]) -> bytes:
    return records.digest(records.pack_request(replace(request, client=0), asked))
