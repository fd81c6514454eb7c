"""Who is timed on what, and the command that starts each."""

import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
WORK = (
    "dataset=mnist model=mnist-cnn method=fedavg noise=none clients=100 fraction=0.1 "
    "batch-size=32 lr=0.01 momentum=0.9 eval-every=0 warmup-rounds=0 device=cpu"
)
MANY = "clients=10000 fraction=0.001 partition=overlapping samples-per-client=600"
PEERS = "method=gossip-avg clients=10 train-samples=6000"
LARGE = "model=resnet18 clients=10 fraction=1 train-samples=20 lr=0.001"


class Contender(NamedTuple):
    name: str
    keys: str | None = None
    """For this package: what it sets beside `WORK`."""
    script: str = ""
    """For the others: a file in this folder, with its arguments."""
    needs: str | None = None
    """The option that names its own Python."""

    def command(self, python: str, keys: str, cores: int) -> list[str]:
        if self.keys is not None:
            words = [f"--set={key}" for key in f"{WORK} {keys} {self.keys}".split()]
            return [sys.executable, "-m", "fedlabelnoise", "run", *words]
        file, *arguments = self.script.split()
        if self.needs == "pfl":
            torchrun = "-m torch.distributed.run --master-addr=127.0.0.1 --nproc-per-node"
            return [python, *torchrun.split(), str(cores), str(HERE / file)]
        flags = ["-Xgil=0"] if self.needs == "blazefl" else []  # or importing triton turns it on
        return [python, *flags, str(HERE / file), *arguments]


class Table(NamedTuple):
    epochs: int
    timed_rounds: int
    contenders: tuple[Contender, ...]
    """The ratios are to the first."""
    scored: bool = True
    """Whether to wait for an accuracy after the last round."""
    precision: str = "float32"


_FLOWER = Contender("Flower engine", "engine=flower")
_INLINE = Contender("Inline engine", "engine=inline")
_BLAZEFL = Contender("BlazeFL", script="with_blazefl.py", needs="blazefl")
_BARE = Contender("Bare loop", script="bare.py mnist-cnn 600")
_FIELD = (
    _FLOWER,
    _INLINE,
    Contender("Flower engine, gossip-avg", PEERS),
    Contender("Tutorial Flower, one CPU a worker", script="stock_flower.py tutorial 1"),
    Contender("Tutorial Flower, two CPUs a worker", script="stock_flower.py tutorial 2"),
    Contender("Careful Flower", script="stock_flower.py careful 1"),
    _BLAZEFL,
    Contender("pfl-research", script="with_pfl.py", needs="pfl"),
    _BARE,
)
_OTHER_WORK = (
    Contender("Flower engine, fedknn", "method=fedknn"),
    Contender("Flower engine, 10,000 clients", MANY),
)
# Two samples a client, so that nearly all of a round is something else than training.
_LARGE = (
    Contender("Flower engine", LARGE),
    Contender("Bare loop", script="bare.py resnet18 2"),
)
TABLES = {
    "1-epoch": Table(1, 10, _FIELD),
    "5-epochs": Table(5, 5, _FIELD + _OTHER_WORK),
    "resnet18": Table(1, 8, _LARGE, scored=False),
    "bfloat16": Table(1, 10, (_FLOWER, _INLINE, _BLAZEFL, _BARE), precision="bfloat16"),
}
DEFAULT_TABLES = [name for name, table in TABLES.items() if table.precision == "float32"]
"""A CPU without bfloat16 instructions emulates them, which is slow and shows nothing."""
