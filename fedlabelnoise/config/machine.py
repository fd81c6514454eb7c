"""What is chosen for the machine, and not for the experiment."""

from dataclasses import asdict, dataclass
from typing import Any

from fedlabelnoise.config.keys import RunConfig


@dataclass(frozen=True, kw_only=True)
class MachineChoices:
    """An engine settles them. `config.yaml` records them, as they decide how sums round."""

    device: str
    hosts: int
    threads: int
    gpus: int
    trainer: str
    cohort_size: int | None
    precision: str

    @classmethod
    def of(cls, config: RunConfig) -> "MachineChoices":
        """Take those that `config` holds. One host with one thread stands in for unset ones."""
        return cls(
            device=config.device,
            hosts=config.hosts or 1,
            threads=config.threads or 1,
            gpus=config.gpus or 0,
            trainer=config.trainer,
            cohort_size=config.cohort_size,
            precision=config.precision,
        )

    def as_keys(self) -> dict[str, Any]:
        return {name.replace("_", "-"): value for name, value in asdict(self).items()}
