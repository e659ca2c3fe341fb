"""Execute every tutorial, and every Python block of the README and the docs, page by page."""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).parents[1].resolve()


def execute_page(page: Path) -> Path:
    if page.suffix == ".ipynb":
        notebook = nbformat.read(page, as_version=4)
        nbclient.execute(notebook, cwd=str(page.parent), timeout=600)
    elif blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-c", "\n".join(blocks)]
            process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if process.returncode:
            raise SystemExit(f"{page.name} failed:\n{process.stderr}")
    return page


if __name__ == "__main__":
    all_pages = [*ROOT.glob("tutorials/*.ipynb"), ROOT / "README.md", *ROOT.glob("docs/*.md")]
    with ThreadPoolExecutor(2) as pool:
        for page in pool.map(execute_page, list(map(Path, sys.argv[1:])) or all_pages):
            print("ran", page.name, flush=True)
