"""Prints each lower bound of pyproject.toml as a pin, for pip's or uv's `--constraint`."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        if bound := re.match(r"([\w.-]+)(?:\[.*\])? *>= *([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
