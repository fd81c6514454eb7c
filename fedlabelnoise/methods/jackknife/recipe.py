"""The method's phases, with the arrays that travel in each."""

from fedlabelnoise import Phase, Recipe, RunConfig
from fedlabelnoise.methods.jackknife import messages, steps
from fedlabelnoise.methods.jackknife.planner import CLOSING, JackknifePlanner
from fedlabelnoise.methods.jackknife.private import Mechanism, PrivatePlanner, judge_alone


def jackknife(config: RunConfig) -> Recipe:
    """Judge each label by a model fitted to everyone's other samples. Only sums travel.

    `docs/explanation/jackknife.md` gives the method, its sources and its limits.
    """
    judge = messages.JUDGE
    planner = JackknifePlanner()
    phases = {
        "add-up": Phase(step=steps.add_up, sends=messages.sums("waves")),
        "choose": Phase(
            step=steps.try_candidates, receives=messages.CANDIDATES, sends=messages.TRIALS
        ),
        "calibrate": Phase(step=steps.calibrate, receives=judge, sends=messages.MEASURES),
        "relabel": Phase(
            step=steps.relabel, receives=judge, sends=messages.CORRECTION + messages.MEASURES
        ),
        "take-stock": Phase(step=steps.take_stock, receives=judge, sends=messages.FINDINGS),
        "descend": Phase(step=steps.descend, receives=messages.LINES, sends=messages.GRADIENTS),
        CLOSING: Phase(step=steps.judge, receives=judge),
    }
    if config.dp_epsilon:
        mechanism = Mechanism(config.dp_epsilon, config.dp_delta)
        planner = PrivatePlanner(mechanism=mechanism)
        phases = {
            "add-up": Phase(step=mechanism.release, sends=messages.sums("linear")),
            CLOSING: Phase(step=judge_alone, receives=judge),
        }
    return Recipe(phases=phases, planner=planner, architecture="random-features", rounds=20)
