"""MkDocs hooks."""

import re
from typing import Any


def on_page_markdown(markdown: str, **_: Any) -> str:
    """In a table's code, git hosts need a bar escaped and MkDocs would show the backslash."""
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
