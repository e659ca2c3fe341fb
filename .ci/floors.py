"""Print each dependency pinned to its lower bound, as a requirements file."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
for requirement in project["project"]["dependencies"]:
    print(re.sub(r">=([^,]+).*", r"==\1", requirement))
