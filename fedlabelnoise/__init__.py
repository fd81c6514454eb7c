"""Federated learning with noisy labels, on Flower.

The names in `__all__` are the public interface; every submodule is private. They are
imported on first use, so that the training core needs only torch and NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedlabelnoise.version import __version__ as __version__

if TYPE_CHECKING:
    from fedlabelnoise.api import RunResult, predict, resume, run
    from fedlabelnoise.clients.client import Client
    from fedlabelnoise.clients.losses import Batch, BatchLoss, Criterion, SampleLoss
    from fedlabelnoise.clients.messages import Instruction, Update
    from fedlabelnoise.config import RunConfig
    from fedlabelnoise.denoisers.base import Evidence, Verdict
    from fedlabelnoise.denoisers.conformance import check_denoiser
    from fedlabelnoise.denoisers.standalone import denoise
    from fedlabelnoise.engines.flower.clean_count import CleanCountFedAvg
    from fedlabelnoise.errors import FedLabelNoiseError, InputError, RunError
    from fedlabelnoise.evaluation.bounds import (
        confusion_error_bound,
        generalization_bound,
        vote_error_bound,
        voters_needed,
    )
    from fedlabelnoise.runs.prediction import Predictions
    from fedlabelnoise.strategies.planners import Planner, Turn
    from fedlabelnoise.strategies.recipe import Recipe

__all__ = [
    "Batch",
    "BatchLoss",
    "CleanCountFedAvg",
    "Client",
    "Criterion",
    "Evidence",
    "FedLabelNoiseError",
    "InputError",
    "Instruction",
    "Planner",
    "Predictions",
    "Recipe",
    "RunConfig",
    "RunError",
    "RunResult",
    "SampleLoss",
    "Turn",
    "Update",
    "Verdict",
    "check_denoiser",
    "confusion_error_bound",
    "denoise",
    "generalization_bound",
    "predict",
    "resume",
    "run",
    "vote_error_bound",
    "voters_needed",
]

# From light to heavy: a name is taken from the first module that has it.
_MODULES = (
    "errors",
    "evaluation.bounds",
    "denoisers.base",
    "denoisers.conformance",
    "denoisers.standalone",
    "strategies.planners",
    "config",
    "clients.losses",
    "strategies.recipe",
    "api",
    "engines.flower.clean_count",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for path in _MODULES:
            if hasattr(module := import_module(f"{__name__}.{path}"), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
