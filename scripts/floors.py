"""Print gpudm's dependencies, each pinned to the lowest version that pyproject.toml allows."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if ">=" not in requirement:
        raise SystemExit(f"{requirement} has no floor. Give it one in pyproject.toml.")
    print(requirement.replace(">=", "=="))
