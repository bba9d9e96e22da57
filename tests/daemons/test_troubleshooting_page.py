"""The page that explains the messages quotes them as the product words them."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_message_on_the_page_is_in_the_source():
    words = "\n".join(
        node.value
        for top in ("common", "server", "client", "deploy")
        for path in (ROOT / top).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
    quoted = [part.strip(" ,`") for cell in cells for part in re.split("…|`, `", cell)]
    assert len(quoted) > 50
    assert [part for part in quoted if part not in words] == []
