"""The other sites' identity keys, pinned when first seen."""

import json
import logging
from collections.abc import Mapping

from fed_client.refusal import Refuse
from fed_common.database import Database
from fed_common.wire.codes import SiteCode
from fed_common.wire.identity import fingerprint

log = logging.getLogger(__name__)


def accept_roster(
    state: Database, number: int, roster: Mapping[str, bytes], own_key: bytes
) -> None:
    """A study has one roster, and a known peer has the key that this site knows it by."""
    site = state.setting("site")
    accepted = state.value("SELECT fingerprint FROM studies WHERE number = ?", number)
    if accepted not in (None, fingerprint(roster)) or roster.get(site) != own_key:
        raise Refuse(SiteCode.STUDY_CHANGED, "the roster is not the one that it should be")
    if accepted:
        return
    pinned = dict(map(tuple, state.run("SELECT name, key FROM peers")))
    peers = {peer: key for peer, key in roster.items() if peer != site}
    if changed := [peer for peer, key in peers.items() if pinned.get(peer, key) != key]:
        for peer in changed:
            state.run(
                "UPDATE peers SET new_key = ?1 WHERE name = ?2 AND new_key IS NOT ?1",
                peers[peer],
                peer,
            )
        raise Refuse(
            SiteCode.NEW_PEER_KEY,
            f"check with {', '.join(changed)}, then run `fed-client trust {changed[0]}`",
        )
    with state.transaction():
        for peer, key in peers.items():
            state.run("INSERT OR REPLACE INTO peers VALUES (?, ?, NULL)", peer, key)
        state.run(
            "UPDATE studies SET roster = ?, fingerprint = ? WHERE number = ?",
            *(json.dumps(sorted(roster)), fingerprint(roster), number),
        )
    log.info("The sites are %s.", ", ".join(sorted(roster)))
    log.info("Roster fingerprint: %s. Compare it with the other sites'.", fingerprint(roster))
