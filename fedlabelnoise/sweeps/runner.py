"""Take a sweep from its cells to its tables."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from joblib import cpu_count

from fedlabelnoise.config.parsing import parse
from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.sweeps import pool, tables
from fedlabelnoise.sweeps.cell import CELLS, CellOutcome, portable, run_cell
from fedlabelnoise.sweeps.grid import Cell
from fedlabelnoise.sweeps.report import write_report


def run_sweep(
    cells: Sequence[Cell], root: Path, jobs: int | None, say: Callable[[str], None]
) -> list[tables.Result]:
    """With one job and no cluster the cells run in this process, without Ray."""
    root, outcomes = root.expanduser().resolve(), dict[int, CellOutcome]()
    ours = [RunFolder(root).report, *(root / name for name in tables.FILES)]
    if not (root / CELLS).is_dir() and any(map(Path.exists, ours)):
        raise InputError(f"{root} holds files that a sweep would replace. Choose another --out.")

    def finish(places: list[int], outcome: CellOutcome) -> None:
        for place in places:
            outcomes[place] = outcome
            status = "already done" if outcome.reused else outcome.status
            say(f"{len(outcomes)}/{len(cells)} {cells[place]}: {status}. {outcome.error}".rstrip())

    (folder := RunFolder(root / CELLS)).make()
    with folder.lock("sweep"):
        distinct: dict[str, list[int]] = {}  # cells with equal keys share one run
        for place, cell in enumerate(cells):
            try:
                keys = json.dumps(portable(cell.keys), sort_keys=True)
                distinct.setdefault(keys, []).append(place)
            except InputError as error:
                finish([place], CellOutcome("failed", error=str(error)))
        work, places = [*map(json.loads, distinct)], [*distinct.values()]
        machine = parse(cells[0].keys)
        jobs = min(len(work), jobs or max(1, cpu_count() // (machine.threads or 1)))
        if jobs > 1 or (work and machine.ray_address):
            pool.run_on_ray(work, root, machine, jobs, lambda i, found: finish(places[i], found))
        else:
            for keys, own in zip(work, places, strict=True):
                finish(own, run_cell(keys, str(root)))
        results = [tables.Result.of(c.values, outcomes[i], root) for i, c in enumerate(cells)]
        tables.write(root, results)
        if machine.report:
            write_report([root], RunFolder(root).report)
    return results
