"""End processes that this package has started."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

KILL_SECONDS = 30


def end(processes: Iterable[psutil.Process], grace: float = 0) -> None:
    """End these and all that they started. They get `grace` seconds to stop by themselves."""
    leaders = [process for process in processes if _is_alive(process)]
    family = _with_descendants(leaders)
    if grace:
        for process in leaders:
            with suppress(psutil.Error):
                process.terminate()
        psutil.wait_procs(leaders, timeout=grace)
    deadline = time.monotonic() + KILL_SECONDS
    while (family := _with_descendants(family)) and time.monotonic() < deadline:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)


def _with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    family = set(filter(_is_alive, processes))
    for process in list(family):
        with suppress(psutil.Error):
            family.update(process.children(recursive=True))
    return set(filter(_is_alive, family))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
