"""Fail unless each dependency is installed at its lower bound: python tests/check_lowest.py

A bound that the other dependencies rule out would otherwise pass for tested.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import Specifier

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"]
    for extra, own in project["optional-dependencies"].items():
        if extra not in ("docs", "lint"):
            lines += own
    untested = [
        f"{needed}, but the oldest that can be installed is {version(needed.name)}"
        for needed in map(Requirement, lines)
        for bound in needed.specifier
        if bound.operator == ">=" and version(needed.name) not in Specifier(f"=={bound.version}")
    ]
    sys.exit("\n".join(untested) or 0)
