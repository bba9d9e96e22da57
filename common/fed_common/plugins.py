"""Finding the models, losses and readers that a machine's owner installed as entry points."""

from importlib.metadata import entry_points
from typing import Any

from fed_common.errors import FedwardError


def load_plugin(group: str, name: str) -> Any:
    """What is installed as `name` in an entry-point group, in any letter case, or None."""
    found = {
        entry.value: entry for entry in entry_points(group=group) if entry.name.lower() == name
    }
    if len(found) > 1:
        raise FedwardError(
            f"More than one package provides the plug-in '{name}': {', '.join(sorted(found))}.",
            "Uninstall all but one.",
        )
    for entry in found.values():
        try:
            return entry.load()
        except Exception as error:
            raise FedwardError(
                f"The plug-in '{name}' ({entry.value}) cannot be loaded: {error!r}.",
                "Install it again, or ask its author.",
            ) from error
    return None
