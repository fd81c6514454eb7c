"""An ordinary Flower app, on digits with wrong labels. The lines marked `added` cope with them."""

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from sklearn.datasets import load_digits
from torch import nn

from fedlabelnoise import CleanCountFedAvg, denoise  # added

ROUNDS, WARMUP, TRAINING = 15, 4, 1400
PIXELS, DIGITS = map(torch.tensor, load_digits(return_X_y=True))
PIXELS = (PIXELS.float() - 5) / 6
client = ClientApp()
server = ServerApp()


def network(arrays=None):
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    if arrays:
        model.load_state_dict(arrays.to_torch_state_dict())
    return model


def own_data(node):
    """Every third label names the next digit."""
    rows = torch.arange(TRAINING)[node["partition-id"] :: node["num-partitions"]]
    return PIXELS[rows], (DIGITS[rows] + (torch.arange(len(rows)) % 3 == 0)) % 10


@client.train()
def train(message, context):
    model, (x, y) = network(message.content["arrays"]), own_data(context.node_config)
    if message.content["config"]["server-round"] > WARMUP:  # added, with the next three lines
        with torch.no_grad():
            verdict = denoise(y, features=model[:-1](x), probs=model(x).softmax(dim=1))
        x, y = x[verdict.keep], torch.tensor(verdict.labels[verdict.keep]).float()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for batch in torch.randperm(len(y)).split(32):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimiser.step()
    metrics = MetricRecord({"kept": len(y)})  # added, in place of num-examples
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


def evaluate(round, arrays):
    right = network(arrays)(PIXELS[TRAINING:]).argmax(dim=1) == DIGITS[TRAINING:]
    return MetricRecord({"accuracy": right.float().mean().item()})


@server.main()
def main(grid, context):
    strategy = CleanCountFedAvg(fraction_evaluate=0)  # added, in place of FedAvg
    return strategy.start(grid, ArrayRecord(network().state_dict()), ROUNDS, evaluate_fn=evaluate)
