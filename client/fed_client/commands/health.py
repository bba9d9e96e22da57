"""`fed-client health`: one exit code, for containers and monitoring."""

from fed_client.commands.options import SITE, STATE
from fed_client.state import find_folder
from fed_common.errors import FedwardError
from fed_common.running import LiveNote


def health(site: SITE = None, state: STATE = None) -> None:
    """Exit with 0 if this site is connected to its server, and with 1 if not.

    Example: fed-client health
    """
    folder = find_folder(state, site)
    now = LiveNote(folder).read()
    if now is None or now["state"] == "offline":
        raise FedwardError(
            f"The site in {folder} is not connected.",
            now["detail"] if now else "Start it, or read its log.",
        )
    print(f"The site is connected ({now['state']}).")
