"""Print pip constraints that hold each dependency at the lowest version pyproject.toml allows."""

import tomllib
from pathlib import Path

# Libraries that pyproject.toml does not bound, in releases that work with the lowest ones.
COMPANIONS = ["polars==1.31.0", "pyarrow==17.0.0", "pyparsing==3.2.3"]

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["plot"] + extras["dask"]:
    name, lowest = requirement.split(">=")
    print(f"{name.partition('[')[0]}=={lowest}")
print(*COMPANIONS, sep="\n")
