"""pfl-research's FederatedAveraging, with a process on each core. Start it with torchrun."""

import os

import numpy as np
import torch
import work
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel
from torch import nn


class Network(nn.Sequential):
    def loss(self, x, y):
        return nn.functional.cross_entropy(self(x), y)

    def metrics(self, x, y):
        return {"samples": Weighted(len(y), 1)}


class Timer(TrainingProcessCallback):
    log = work.Log()

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        if os.environ["RANK"] == "0":
            self.log.add(model.pytorch_model)
        return False, Metrics()


if __name__ == "__main__":
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (pfl draws from it, and every process must draw alike)
    network = work.tuned(Network(*work.network()))
    users = get_user_sampler("random", list(range(work.CLIENTS)))
    data = FederatedDataset(lambda user: Dataset(work.partition(user)), users)
    FederatedAveraging().run(
        algorithm_params=NNAlgorithmParams(work.ROUNDS, 10**9, work.A_ROUND, 0),
        backend=SimulatedBackend(training_data=data, val_data=None),
        model=PyTorchModel(network, work.optimiser, torch.optim.SGD(network.parameters(), lr=1)),
        model_train_params=NNTrainHyperParams(
            local_num_epochs=work.EPOCHS, local_learning_rate=work.LR, local_batch_size=work.BATCH
        ),
        model_eval_params=NNEvalHyperParams(local_batch_size=None),
        callbacks=[Timer()],
    )
    torch.distributed.barrier()  # or a process may exit while the first still evaluates
    torch.distributed.destroy_process_group()
