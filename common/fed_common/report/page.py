"""From blocks to one self-contained HTML page, and to the files beside it."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fed_common.report.blocks import Figure, Page, Table
from fed_common.report.svg import stamped
from fed_common.spreadsheet import write_csv


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["runs"] = lambda blocks: groupby(blocks, lambda x: type(x).__name__)
    return environment.get_template("page.html")


def render_page(page: Page, script: str = "") -> str:
    """The page's policy lets it load nothing, and run no script but `script`."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
    if script:
        digest = b64encode(sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'; connect-src 'self'"
    return _template().render(page=page, policy=policy, script=script)


def write_figures(page: Page, folder: Path) -> list[str]:
    """Save each figure as SVG, and the numbers of each figure and table as CSV. Name the files."""
    written = []
    # A figure that leaves the page must still say that it is synthetic or noised.
    stamp = " ".join(heading for heading, _ in page.notices)
    for block in (block for section in page.sections for block in section.blocks):
        if isinstance(block, Figure | Table) and block.numbers:
            folder.mkdir(exist_ok=True)
            written.append(f"{block.name}.csv")
            write_csv(folder / written[-1], block.numbers.header, block.numbers.rows)
        if isinstance(block, Figure):
            written.append(f"{block.name}.svg")
            (folder / written[-1]).write_text(stamped(block.svg, stamp), encoding="utf-8")
    return written
