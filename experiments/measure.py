"""Measure the figures of docs/results.md, and print them as Markdown tables.

    python experiments/measure.py GROUP... --data-dir DIR [--seeds 0 1 2] [--engine inline]

Each cell is one `fedlabelnoise run`. Finished cells are not run again, so the command resumes.
"""

import argparse
import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, NamedTuple

import psutil
import yaml

HERE = Path(__file__).parent


class Cell(NamedTuple):
    file: Path
    keys: list[str]
    out: Path


def memory(root: psutil.Process) -> tuple[float, float]:
    """Sum a process tree's memory in GB: with shared pages counted once, and once a process."""
    once = each = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.Error):
            usage = process.memory_full_info()
            once, each = once + getattr(usage, "pss", usage.uss), each + usage.rss
    return once / 1e9, each / 1e9


def run(cell: Cell) -> None:
    """Run a cell, noting the rounds done and the memory in use every two seconds."""
    done, rounds = cell.out / "memory.json", cell.out / "rounds.jsonl"
    if done.exists():
        return
    shutil.rmtree(cell.out, ignore_errors=True)
    command = [sys.executable, "-m", "fedlabelnoise", "run", cell.file, "--out", cell.out]
    command += [word for key in cell.keys for word in ("--set", key)]
    process, samples = psutil.Popen(command, stdout=sys.stderr), []
    while process.poll() is None:
        with suppress(psutil.Error):
            finished = rounds.read_text().count("\n") if rounds.exists() else 0
            samples.append((finished, *memory(process)))
        time.sleep(2)
    if process.returncode:
        sys.exit(f"{cell.out} failed.")
    done.write_text(json.dumps(samples))


def figures(folder: Path) -> dict[str, Any]:
    """Gather a cell's summary, its first vote, and what it cost."""
    summary = json.loads((folder / "summary.json").read_text())
    lines = [json.loads(line) for line in (folder / "rounds.jsonl").read_text().splitlines()]
    samples = json.loads((folder / "memory.json").read_text())
    vote = {f"vote_{name}": value for name, value in [*summary["votes"], {}][0].items()}

    def peak(column: int, until: float) -> float:
        return float(max(sample[column] for sample in samples if sample[0] <= until))

    last = len(lines)
    return {
        **summary,
        **vote,
        "round_seconds": median(line["seconds"] for line in lines[1:]),
        "gb_by_a_third": peak(1, last / 3),
        "gb_by_two_thirds": peak(1, 2 * last / 3),
        "gb_before_closing": peak(1, last - 2),
        "gb": peak(1, last),
        "gb_rss": peak(2, last),
    }


def show(name: str, values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    percent = "accuracy" in name or name in ("flagged", "vote_error", "vote_bound")
    scale, digits = (100, 1) if percent or name.startswith("f1") else (1, 2)
    spread = f" ± {scale * stdev(known):.{digits}f}" if len(known) > 1 else ""
    return f"{scale * fmean(known):.{digits}f}{spread}"


def main() -> None:
    groups = yaml.safe_load((HERE / "groups.yaml").read_text())
    parser = argparse.ArgumentParser(description="Measure the figures of docs/results.md.")
    parser.add_argument("groups", nargs="+", choices=groups)
    parser.add_argument("--data-dir", required=True, help="the folder with the groups' data")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--engine", default="flower", choices=["flower", "inline"])
    parser.add_argument("--jobs", type=int, default=1, help="cells at once; 1 for timings")
    parser.add_argument("--out", type=Path, default=Path("runs/measure"))
    arguments = parser.parse_args()

    def cell(group: dict[str, Any], keys: str, seed: int) -> Cell:
        words = [*keys.split(), *group.get("keys", "").split(), f"seed={seed}"]
        name = re.sub(r"[^\w.=-]", "_", " ".join([group["file"], arguments.engine, *words]))
        words += [f"engine={arguments.engine}", f"data-dir={arguments.data_dir}"]
        return Cell(HERE / group["file"], words, arguments.out / name)

    tables = {
        name: {
            keys: [cell(groups[name], keys, seed) for seed in arguments.seeds]
            for keys in groups[name]["cells"]
        }
        for name in arguments.groups
    }
    cells = {c.out: c for table in tables.values() for row in table.values() for c in row}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(run, cells.values()))
    for name, table in tables.items():
        columns = groups[name]["figures"].split()
        print(f"\n| {name} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
        for keys, row in table.items():
            measured = [figures(each.out) for each in row]
            shown = [show(column, [each.get(column) for each in measured]) for column in columns]
            print(f"| `{keys}` | {' | '.join(shown)} |")


if __name__ == "__main__":
    main()
