"""Print pip constraints that pin each dependency in pyproject.toml to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["onnx"]:
    match = re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement)
    if not match:
        raise SystemExit(f"{requirement} must start with a lower bound.")
    print("{}=={}".format(*match.groups()))
