"""Programs written against a release keep working. `interface-1.json` is frozen."""

import inspect
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import fedlabelnoise
from fedlabelnoise import Evidence, Instruction, Planner, Recipe, RunConfig, Update, Verdict
from fedlabelnoise.cli import main

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/interface-1.json").read_text())
RENAMED = {"vote", "voters", "carrier"}
"""`compat.py` takes these, so no signature shows them."""


@pytest.mark.parametrize("name", RELEASED["names"])
def test_each_name_takes_its_arguments_in_their_order_and_has_its_attributes(name):
    released, now = RELEASED["names"][name], getattr(fedlabelnoise, name)
    assert [each for each in released["attributes"] if not hasattr(now, each)] == []
    if released["arguments"]:
        arguments = list(inspect.signature(now).parameters)
        assert set(released["arguments"]) - RENAMED <= set(arguments)
        assert arguments[: len(released["positional"])] == released["positional"]


def test_each_key_has_its_default():
    now = RunConfig().as_keys()
    assert {key: now[key] for key in RELEASED["keys"]} == RELEASED["keys"]


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_each_command_has_its_options(words):
    command = main
    for word in words.split():
        command = command.commands[word]
    options = {option for parameter in command.params for option in parameter.opts}
    assert {o for o in RELEASED["commands"][words] if o.startswith("-")} <= options


def test_renamed_fields_are_written_and_read_by_their_released_names():
    asking = Instruction(client=0, vote=True)
    assert (asking.vote, asking.voters, replace(asking, vote=False).vote) == (True, (), False)
    update = Update(client=0, voters=3, carrier=1)
    assert (update.voters, update.peers_heard, update.carrier) == (3, 3, 1)
    evidence = Evidence(given=np.zeros(1, int), classes=2, voters=[np.ones((1, 2))])
    assert evidence.voters is evidence.peer_probs


@pytest.mark.long
def test_a_released_planner_still_gets_voters(run, monkeypatch):
    heard, seen = [], []

    @dataclass(frozen=True)
    class Asking(Planner):
        def plan(self, turn, state):
            return [replace(each, vote=turn.round == 2) for each in super().plan(turn, state)]

        def review(self, turn, updates, state):
            heard.append([update.voters for update in updates])
            return state

        def may_vote(self, state):
            return True

    def loss(client, verdict: Verdict):
        seen.append(len(client.voters))
        return fedlabelnoise.CrossEntropy()(client, verdict)

    recipe = Recipe(planner=Asking(), loss=loss)
    monkeypatch.setattr("fedlabelnoise.strategies.registry.find", lambda name: lambda _: recipe)
    run()
    assert heard == [[0] * 4, [3] * 4, [0] * 4, [0] * 4]
    assert seen == [0] * 4 + [3] * 4 + [0] * 4
