"""BlazeFL's thread pool and FedAvg server around the bare loop. Run it on free-threaded Python."""

import queue
import threading

import work
from blazefl.contrib import FedAvgBaseServerHandler, FedAvgUplinkPackage
from blazefl.core import ModelSelector, ThreadPoolClientTrainer, deserialize_model, serialize_model


class Selector(ModelSelector):
    def select_model(self, model_name):
        return work.network()


class Trainer(ThreadPoolClientTrainer):
    def __init__(self) -> None:
        self.num_parallels, self.device, self.device_count = work.CORES, "cpu", 0
        self.cache, self.stop_event = [], threading.Event()
        self.models = queue.SimpleQueue()  # one for each thread
        for _ in range(work.CORES):
            self.models.put(work.network())

    def worker(self, cid, device, payload, stop_event):
        deserialize_model(model := self.models.get(), payload.model_parameters)
        model = work.tuned(model)
        work.train(model, work.optimiser(model.parameters()), *work.partition(cid))
        for parameter in model.parameters():  # BlazeFL flattens them with `view`
            parameter.data = parameter.data.contiguous()
        package = FedAvgUplinkPackage(cid, serialize_model(model), work.EACH)
        self.models.put(model)
        return package

    def uplink_package(self):
        packages, self.cache = self.cache, []
        return packages


if __name__ == "__main__":
    work.tuned(work.network())
    work.tensors("train")
    share = work.A_ROUND / work.CLIENTS
    server = FedAvgBaseServerHandler(
        Selector(), "", None, work.ROUNDS, work.CLIENTS, share, "cpu", work.BATCH, 0
    )
    trainer, log = Trainer(), work.Log()
    while not server.is_stopped():
        trainer.local_process(server.downlink_package(), server.sample_clients())
        for package in trainer.uplink_package():
            server.load(package)
        log.add(server.model)
