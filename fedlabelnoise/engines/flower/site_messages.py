"""A deployed ClientApp's handling of one message."""

import re
from collections.abc import Mapping
from logging import ERROR
from typing import Any

from flwr.app import RecordDict
from flwr.common import log

from fedlabelnoise.engines.flower import records
from fedlabelnoise.engines.logs import logging_to
from fedlabelnoise.engines.machine import using_threads
from fedlabelnoise.errors import describe
from fedlabelnoise.hosts.reply import Reply
from fedlabelnoise.hosts.site import Site
from fedlabelnoise.hosts.site_settings import SiteSettings


def answer(content: RecordDict, node_config: Mapping[str, Any]) -> RecordDict:
    """Nothing may be raised from here: Flower would send the error's text to the server."""
    client = 0
    try:
        if refusal := records.version_refusal(content):
            log(ERROR, "%s", records.unpack_replies(refusal)[0].update.error)
            return refusal
        run_info, plan = records.unpack_plan(content)
        client = plan.instructions[0].client
        settings = SiteSettings.of(node_config)
        if not (re.fullmatch("[0-9a-f]{32}", run_info.run_id) and run_info.schema):
            raise ValueError("the message does not come from a deployment's server")
        site = Site(settings, run_info.run_id, run_info.config, run_info.schema)
        settings.out.mkdir(parents=True, exist_ok=True)
        with logging_to(settings.log), using_threads(settings.threads):
            reply = site.serve(plan)
    except Exception as error:
        log(ERROR, "%s", describe(error))
        cause = "its node config or its disk is unusable; its SuperNode's log says why"
        reply = Reply.failure(client, cause)
    return records.pack_replies([reply])
