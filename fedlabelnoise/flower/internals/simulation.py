"""Flower's Simulation Runtime inside this process, without a SuperLink in front of it.

Flower's supported way in, `flwr run`, takes three more processes and opens a Control API without
a login. Its `run_simulation` is deprecated, takes no run config, and knows no backend but Ray.
"""

from collections.abc import Callable, Iterable
from threading import Event

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto.task_pb2 import Task
from flwr.server.superlink.fleet.vce import vce_api
from flwr.server.superlink.fleet.vce.backend import Backend
from flwr.server.superlink.fleet.vce.metrics import VceMetrics
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState, RunRecord
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid.inmemory_grid import InMemoryGrid

_RUN_ID = _TASK_ID = 1
_LONGEST_WAIT = 0.1

RayResources = dict[str, int | float]


class Simulation(InMemoryGrid):
    """The ServerApp's `Grid`, with `nodes` simulated nodes behind it."""

    state: InMemoryLinkState

    def __init__(self, nodes: int) -> None:
        manager, objects = NoOpFederationManager(), ObjectStoreFactory()
        self._states = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, manager, objects)
        super().__init__(self._states)
        self._start_run()
        self._partitions = vce_api._register_nodes(nodes, self._states)
        self._pause, self._answered = _Pause(), Event()
        store = self.state.store_message_res

        def store_and_tell(message: Message) -> str | None:
            stored = store(message)
            self._answered.set()
            return stored

        self.state.store_message_res = store_and_tell  # type: ignore[method-assign]

    def _start_run(self) -> None:
        run = Run.create_empty(_RUN_ID)
        run.primary_task_id, run.federation_id = _TASK_ID, NOOP_FEDERATION_ID
        self.state.run_ids[_RUN_ID] = RunRecord(run)
        self.state.task_store[_TASK_ID] = Task(task_id=_TASK_ID, run_id=_RUN_ID)
        self.set_run(run)
        TaskIdentity.run_id, TaskIdentity.task_id = _RUN_ID, _TASK_ID
        TaskIdentity.node_id = SUPERLINK_NODE_ID

    def server_context(self, run_config: dict[str, bool | float | int | str]) -> Context:
        return Context(_RUN_ID, SUPERLINK_NODE_ID, {}, RecordDict(), run_config)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = super().push_messages(messages)
        self._pause.pushed.set()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        """Wait a little for a reply. Each look for one takes time from the workers' cores."""
        self._answered.wait(_LONGEST_WAIT)
        self._answered.clear()
        return super().pull_messages(message_ids)

    def serve(self, client_app: Callable[[], ClientApp], backend: Callable[[], Backend]) -> None:
        """Start the backend, and have it answer the nodes' messages. This ends only by failing."""
        contexts = vce_api._register_node_info_stores(self._partitions, self.run)
        vce_api.run_api(
            client_app, backend, self._partitions, self._states, contexts, self._pause, VceMetrics()
        )


class _Pause(Event):
    """Flower's signal to stop, on which it also waits 0.1 s between two looks for messages.

    Here a new message ends that wait, which would otherwise lengthen every round.
    """

    def __init__(self) -> None:
        super().__init__()
        self.pushed = Event()

    def wait(self, timeout: float | None = None) -> bool:
        self.pushed.wait(timeout)
        self.pushed.clear()
        return self.is_set()


def on_ray(cluster: RayResources, each_worker: RayResources) -> Callable[[], Backend]:
    """Give what starts Flower's own backend. An empty `cluster` joins that of `RAY_ADDRESS`."""
    from flwr.server.superlink.fleet.vce.backend.raybackend import RayBackend

    return lambda: RayBackend({"init_args": {**cluster}, "client_resources": {**each_worker}})
