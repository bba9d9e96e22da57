"""`fed-server status` and `audit`."""

import json

from fed_common.command import JSON, print_table
from fed_common.study.naming import short_digest
from fed_server.commands.options import DEFAULT_STATE, STATE
from fed_server.snapshot import SiteSnapshot, StudySnapshot
from fed_server.state import open_state
from fed_server.status import read_snapshot


def status(as_json: JSON = False, state: STATE = DEFAULT_STATE) -> None:
    """Show the studies, and which sites are connected, training, late or declining, and why.

    Example: fed-server status --json
    """
    now = read_snapshot(state)
    if as_json:
        print(json.dumps(now, indent=2))
        return
    print(f"The server at {now['address']} is {'running' if now['running'] else 'not running'}.")
    if now["dashboard"]:
        print(f"Dashboard: {now['dashboard']}")
    if now["roster_fingerprint"]:
        print(f"Roster fingerprint: {now['roster_fingerprint']}")
    print()
    if now["studies"]:
        heading = ("Study", "Name", "Digest", "State", "Round", "Best", "")
        print_table([heading, *map(_study, now["studies"])])
    else:
        print("There is no study yet. Add one with `fed-server submit STUDY`.")
    print()
    if now["sites"]:
        print_table([("Site", "State", ""), *map(_site, now["sites"])])
    else:
        print("There is no site yet. Add some with `fed-server invite NAME...`.")


def _study(study: StudySnapshot) -> tuple[str, ...]:
    scores = {each["round"]: each["metrics"].get("f1") for each in study["history"]}
    f1 = scores.get(-1 if study["best_round"] is None else study["best_round"])
    best = "-" if f1 is None else f"round {study['best_round']}, F1 {f1:.3f}"
    if f1 is not None and study["epsilon"] is not None:
        best += " (noised)"
    progress = f"{study['round']}/{study['rounds']}"
    names = str(study["number"]), study["name"], short_digest(study["digest"])
    return *names, study["state"], progress, best, study["reason"]


def _site(site: SiteSnapshot) -> tuple[str, ...]:
    done = "" if site["progress"] is None else f" {site['progress']:.0%}"
    return site["name"], site["state"] + done, site["reason"]


def audit(state: STATE = DEFAULT_STATE) -> None:
    """Print the audit log of enrolments, revocations and studies, one JSON object per line.

    Example: fed-server audit > audit.jsonl
    """
    with open_state(state) as saved:
        for entry in saved.audit_log():
            print(json.dumps(entry))
