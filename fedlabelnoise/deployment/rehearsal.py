"""`deploy rehearse`: the server and every site on this machine, each by its own start script."""

import os
import signal
import statistics
import sys
import sysconfig
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import psutil

from fedlabelnoise import processes
from fedlabelnoise.deployment.bundle import Bundle
from fedlabelnoise.engines.flower.launch.environment import LOOPBACK, free_port
from fedlabelnoise.errors import InputError, RunError
from fedlabelnoise.outputs.folder import RunFolder


def rehearse(federation: Path, out: Path, assignments: Sequence[str]) -> None:
    """Run to the end over loopback. Results go below `out`, and the bundles stay as they are."""
    server = Bundle.open(federation / "server", "server")
    sites = {
        path.name: Bundle.open(path, "site") for path in sorted(federation.glob("sites/[!.]*"))
    }
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and a run is never overwritten. Give another --out.")
    address = f"--address={LOOPBACK}:{free_port()}"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        options = [f"--set={assignment}" for assignment in assignments]
        main = _start(stack, server, [address, f"--out={out / 'server'}", *options], None)
        devices = {}
        for name, bundle in sites.items():
            (own := out / "sites" / name).mkdir(parents=True)
            devices[name] = _start(stack, bundle, [address, f"--out={own}"], own / "console.log")
        peaks = _watch(main, devices, out)
    if main.returncode:
        sys.exit(main.returncode)
    seconds = statistics.median(line["seconds"] for line in RunFolder(out / "server").read_rounds())
    click.echo(f"{'A round':<14} {seconds:.1f} s, with one message to each site")
    for name, peak in peaks.items():
        click.echo(
            f"{name:<14} {peak / 1e6:,.0f} MB at most; its files are in {out / 'sites' / name}"
        )


def _start(stack: ExitStack, bundle: Bundle, options: list[str], log: Path | None) -> psutil.Popen:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    output = stack.enter_context(log.open("ab")) if log else None
    command = ["sh", str(bundle.script), *options]
    process = psutil.Popen(command, env=os.environ | {"PATH": path}, stdout=output, stderr=output)
    stack.callback(processes.end, [process], grace=20)
    return process


def _watch(server: psutil.Popen, sites: Mapping[str, psutil.Popen], out: Path) -> dict[str, int]:
    """Wait for the server, and note each site's peak memory."""
    peaks = dict.fromkeys(sites, 0)
    while server.poll() is None:
        for name, process in sites.items():
            if (status := process.poll()) is not None:
                said = (out / "sites" / name / "console.log").read_text(errors="replace").strip()
                cause = said.rpartition("\n")[2].removeprefix("Error: ")
                raise (InputError if status == 2 else RunError)(f"{name} stopped: {cause}")
            peaks[name] = max(peaks[name], _memory(process))
        time.sleep(0.2)
    return peaks


def _memory(process: psutil.Process) -> int:
    """Add up what each of a site's processes holds alone, and the most that one maps from files."""
    by_command = {}  # between its fork and its exec a child shows its parent's memory
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                by_command[tuple(each.cmdline())] = each.memory_info()
    infos = by_command.values()
    shared = [getattr(info, "shared", 0) for info in infos]
    return sum(info.rss for info in infos) - sum(shared) + max(shared, default=0)
