"""Flower with a node for each client and its own FedAvg.

Its arguments: `tutorial` or `careful`, and the CPUs of a worker. Flower's default is two.
"""

import sys
from functools import cache

import torch
import work
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __init__(self, client: int) -> None:
        from torchvision.transforms import Compose, Normalize, ToTensor

        self.x, self.y = (array[work.rows(client)] for array in work.raw("train"))
        self.transform = Compose([ToTensor(), Normalize([work.MEAN], [work.STD])])

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int):
        return self.transform(Image.fromarray(self.x[row, 0])), self.y[row]


def tutorial(weights: dict, client: int) -> nn.Module:
    """A new model for each message, and a DataLoader that transforms each image."""
    model, losses = work.network(), []
    model.load_state_dict(weights)
    loader = DataLoader(Pictures(client), batch_size=work.BATCH, shuffle=True)
    sgd = torch.optim.SGD(model.parameters(), lr=work.LR, momentum=work.MOMENTUM)
    for _ in range(work.EPOCHS):
        for x, y in loader:
            sgd.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            sgd.step()
            losses.append(loss.item())
    return model


@cache
def _resident() -> nn.Module:
    return work.tuned(work.network())


def careful(weights: dict, client: int) -> nn.Module:
    """Model and data stay in the worker, and the loop is the bare one."""
    (model := _resident()).load_state_dict(weights)
    work.train(model, work.optimiser(model.parameters()), *work.partition(client))
    return model


def simulate(style: str, cpus: int) -> None:
    fit, client_app, server_app = globals()[style], ClientApp(), ServerApp()

    @client_app.train()
    def train(message: Message, context: Context) -> Message:
        weights = message.content["arrays"].to_torch_state_dict()
        model = fit(weights, int(context.node_config["partition-id"]))
        metrics = MetricRecord({"num-examples": work.EACH})
        content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
        return Message(content, reply_to=message)

    @server_app.main()
    def main(grid: Grid, context: Context) -> None:
        model, log = work.network(), work.Log()

        def note(round: int, arrays: ArrayRecord) -> None:
            if round:
                model.load_state_dict(arrays.to_torch_state_dict())
                log.add(model)

        FedAvg(
            fraction_train=work.A_ROUND / work.CLIENTS,
            fraction_evaluate=0,
            min_train_nodes=work.A_ROUND,
            min_available_nodes=work.CLIENTS,
        ).start(grid, ArrayRecord(model.state_dict()), work.ROUNDS, evaluate_fn=note)

    backend = {
        "client_resources": {"num_cpus": min(cpus, work.CORES)},
        "init_args": {"num_cpus": work.CORES},
    }
    run_simulation(server_app, client_app, work.CLIENTS, backend_config=backend)


if __name__ == "__main__":
    import stock_flower  # by its name, so that Ray's workers keep its caches between messages

    stock_flower.simulate(sys.argv[1], int(sys.argv[2]))
