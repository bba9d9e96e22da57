"""Offering a study, and fixing its roster once enough sites have said yes."""

import logging
import time

from fed_common.wire.identity import fingerprint
from fed_common.wire.messages import Offer
from fed_server.conduct import Conduct
from fed_server.state import enrolled_sites

log = logging.getLogger(__name__)

_NO = ("declined", "withdrawn", "paused", "failed")


def convene(conduct: Conduct) -> None:
    """Return with the roster on offer, whether the study is new or resumes."""
    store = conduct.store
    roster = store.roster() or _await_consent(conduct)
    conduct.roster = roster
    offer = Offer(run=store.run, study=store.text, roster=roster)
    conduct.sites.announce(offer, expected=store.members())
    log.info("Study %d, %s, runs with %s.", store.number, store.study.name, ", ".join(roster))
    log.info("Roster fingerprint: %s. Every site prints it too; compare them.", fingerprint(roster))


def _await_consent(conduct: Conduct) -> dict[str, bytes]:
    """Wait for every invited site to answer, but no longer than `patience` once enough have."""
    store, sites, study = conduct.store, conduct.sites, conduct.store.study
    named = study.sites and {*study.sites, *filter(None, [study.test_site])}
    sites.announce(Offer(run=store.run, study=store.text, roster=None), named or None)
    enough_since = None
    while True:
        invited = {row[0] for row in store.state.run("SELECT name FROM sites WHERE NOT revoked")}
        asked = sorted(named or invited | set(filter(None, [study.test_site])))
        states = {site: said.state for site in asked if (said := sites.standing(site))}
        willing = {site for site, state in states.items() if state == "consented"}
        hospitals = willing - {study.test_site}
        if len(hospitals) >= study.min_sites and study.test_site in (None, *willing):
            enough_since = enough_since or time.monotonic()
            answered = all(site in willing or states.get(site) in _NO for site in asked)
            if answered or time.monotonic() - enough_since > conduct.patience:
                enrolled = enrolled_sites(store.state)
                roster = {site: enrolled[site] for site in asked if site in enrolled}
                store.start(roster, willing)
                return roster
        else:
            enough_since = None
        missing = "; ".join(f"{s}: {sites.why_absent(s)}" for s in asked if s not in willing)
        conduct.activity.state = "waiting"
        conduct.activity.reason = (
            f"{len(hospitals)} sites have consented, and it needs {study.min_sites}"
            + (f" ({missing})" if missing else "; invite more")
        )
        conduct.wait()
