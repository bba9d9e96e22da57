"""What a site may be called, and how many there may be."""

import re

from fed_common.errors import FedwardError

MAX_SITES = 256
SITE_NAME = r"^[a-z0-9][a-z0-9_-]{0,39}$"


def site_name(typed: str) -> str:
    name = typed.strip().lower()
    if not re.fullmatch(SITE_NAME, name):
        raise FedwardError(
            f"{typed!r} cannot be a site's name.",
            "Use up to 40 letters, digits, '-' and '_', starting with a letter or digit.",
        )
    return name
