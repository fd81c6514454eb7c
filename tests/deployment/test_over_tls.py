"""Real SuperLinks and SuperNodes, each started by the script that `deploy init` wrote."""

import json
import os
import shutil
import ssl
import subprocess
import sysconfig
from contextlib import ExitStack

import httpx
import pytest

from fedlabelnoise.deployment import credentials
from tests.deployment.stage import KEYS, Stage, write_sites
from tests.engines.processes import alive, free_port, listens, watch
from tests.support import assignments, distance, lines, weights
from tests.user_files import read_csv

pytestmark = pytest.mark.flower
SITES = ("north", "south")


class Federation:
    def __init__(self, root, cli, stack):
        self.root, self.cli, self.stack, self.port = root, cli, stack, free_port()
        self.run = root / "fed/server/run"

    def init(self, keys):
        write_sites(self.root)
        words = [f"--site={site}={site}" for site in SITES] + [f"--address=127.0.0.1:{self.port}"]
        words += assignments(KEYS | {"schema": "schema.yaml"} | keys)
        assert self.cli("deploy", "init", *words, "--out=fed").exit_code == 0

    def start(self, place):
        log = self.stack.enter_context((self.root / "fed" / place / "console.log").open("a"))
        env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
        command = [self.root / "fed" / place / "start.sh"]
        return self.stack.enter_context(
            watch(command, env=env, stdout=log, stderr=subprocess.STDOUT)
        )

    def said(self, place):
        return (self.root / "fed" / place / "console.log").read_text()

    def has_rounds(self, count):
        return lambda: (self.run / "rounds.jsonl").exists() and len(lines(self.run)) >= count


@pytest.fixture
def federation(tmp_path, cli):
    with ExitStack() as stack:
        yield Federation(tmp_path, cli, stack)


def kill(started):
    for process in alive([started.process, *started.process.children(recursive=True)]):
        process.kill()
    started.process.wait()


def test_two_sites_finish_over_tls_and_an_unknown_key_is_refused(federation):
    federation.init({"rounds": 2})
    sites = federation.root / "fed/sites"
    stranger = shutil.copytree(sites / "north", sites / "stranger")
    (stranger / "site.key").write_bytes(credentials.node_keys()[0])
    server, refused = federation.start("server"), federation.start("sites/stranger")
    assert (
        refused.wait(until=lambda: "to admit this site" in federation.said("sites/stranger"))
        is None
    )
    refused.process.terminate()
    trust = ssl.create_default_context(cafile=sites / "north/ca.crt")
    url = f"https://127.0.0.1:{federation.port}/v1/control/list-runs"
    assert httpx.post(url, verify=trust, trust_env=False).status_code == 404
    started = [federation.start(f"sites/{site}") for site in SITES]
    assert server.wait() == 0, federation.said("server")
    assert alive(server.family) == []
    assert server.listeners == set()
    assert not listens(federation.port)
    summary = json.loads((federation.run / "summary.json").read_text())
    assert (summary["samples"], summary["client_failures"]) == (120, 0)
    assert summary["accuracy"] > 0.9
    lists = sorted(federation.root.glob("fed/**/labels/*"))
    assert [(path.parts[-5], path.name) for path in lists] == [(s, f"{s}.csv") for s in SITES]
    assert {row["id"] for row in read_csv(lists[0])[:3]} == {"000", "001", "002"}
    for site in started:
        site.wait(until=lambda: True)
        family = site.process.children(recursive=True)
        site.process.terminate()
        assert site.wait() == 0
        assert alive(family) == []


@pytest.mark.slow
def test_a_killed_site_and_a_killed_server_come_back_to_the_unbroken_result(federation):
    keys = {"method": "fedtwin-knn", "rounds": 6, "min-replies": 2}
    federation.init(keys)
    server, _, south = (federation.start(p) for p in ("server", "sites/north", "sites/south"))
    assert server.wait(until=federation.has_rounds(1)) is None
    kill(south)
    federation.start("sites/south")
    assert server.wait(until=federation.has_rounds(3)) is None
    kill(server)
    server = federation.start("server")
    assert server.wait() == 0, federation.said("server")
    assert [line["clients"] for line in lines(federation.run)] == [2] * 6
    assert not any("warnings" in line for line in lines(federation.run))
    Stage(federation.root).run(**keys, sites=",".join(SITES))
    assert distance(weights(federation.run), weights(federation.root / "server")) < 1e-6


@pytest.mark.slow
def test_a_rehearsal_of_relayed_gossip(federation):
    federation.init({"method": "dflmv", "rounds": 3, "correction-round": 3})
    command = [
        shutil.which("fedlabelnoise", path=sysconfig.get_path("scripts")),
        "deploy",
        "rehearse",
        "fed",
    ]
    with watch(command, stdout=subprocess.PIPE) as rehearsal:
        assert rehearsal.wait() == 0
        assert "MB at most" in rehearsal.process.stdout.read()
    out = federation.root / "fed/rehearsal"
    assert json.loads((out / "server/summary.json").read_text())["flagged"] > 0
    assert len(list(out.glob("sites/*/*/labels/*.csv"))) == 2
