"""A deployed ClientApp's handling of one message."""

import re
from collections.abc import Mapping
from logging import ERROR
from typing import Any

from flwr.app import RecordDict
from flwr.common import log

from fedlabelnoise.clients.messages import Plan, Update
from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.logs import logging_to
from fedlabelnoise.engines.resources import using_threads
from fedlabelnoise.errors import describe
from fedlabelnoise.runs.scoring import Reply
from fedlabelnoise.runs.site import Site
from fedlabelnoise.runs.site_settings import SiteSettings


def answer(briefing: records.Briefing, plan: Plan, node_config: Mapping[str, Any]) -> RecordDict:
    """Nothing may be raised from here: Flower would send the error's text to the server."""
    try:
        settings = SiteSettings.of(node_config)
        if not (re.fullmatch("[0-9a-f]{32}", briefing.run_id) and briefing.schema):
            raise ValueError("the message does not come from a deployment's server")
        site = Site(settings, briefing.run_id, briefing.config, briefing.schema)
        settings.out.mkdir(parents=True, exist_ok=True)
        with logging_to(settings.log), using_threads(settings.threads):
            reply = site.serve(plan)
        site.sent.add(briefing.run_id, plan.round, records.reply_as_json(reply), reply)
    except Exception as error:
        log(ERROR, "%s", describe(error))
        cause = "its node config or its disk is unusable; its SuperNode's log says why"
        reply = Reply(Update(client=plan.instructions[0].client, error=cause))
    return records.pack_replies([reply])
