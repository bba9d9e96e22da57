"""`fed-client status`, `audit` and `report`: what the site is doing, has sent, and has gained."""

import json
import sqlite3
from pathlib import Path
from typing import Annotated, Any

import typer

from fed_client import spending
from fed_client.commands.options import NUMBER, SITE, STATE
from fed_client.state import final_model, find_folder, find_study, open_state
from fed_common.command import JSON, print_table
from fed_common.database import Database
from fed_common.logs import iso_time, printable
from fed_common.running import LiveNote, is_running
from fed_common.study.naming import short_digest

_FACTS = ("address", "data", "policy", "key")


def status(as_json: JSON = False, site: SITE = None, state: STATE = None) -> None:
    """Show what this site is doing, its studies, and the privacy that each one spent.

    Example: fed-client status
    """
    with open_state(find_folder(state, site)) as saved:
        now, spent = _read(saved), spending.read_spending(saved)
    if as_json:
        print(json.dumps(now | spent, indent=2))
        return
    detail = f" ({now['detail']})" if now["detail"] else ""
    lines = [f"Site {now['site']}: {now['state']}{detail}"]
    lines += [f"{name.capitalize() + ':':8} {now[name] or 'none yet'}" for name in _FACTS]
    if now["paused"]:
        lines.append("It is paused, and sends nothing until `fed-client resume`.")
    for peer in now["peers_with_new_keys"]:
        lines.append(f"{peer} has a new key. Ask its staff, then run `fed-client trust {peer}`.")
    print(printable("\n".join(lines)), end="\n\n")
    if now["studies"]:
        heading = ("Study", "Name", "Digest", "State", "Consented", "Privacy spent")
        print_table([heading, *map(_study_row, now["studies"])])
    else:
        print("No study has been offered yet.")
    for study in now["studies"]:
        if study["roster"]:
            print(f"\nStudy {study['number']}")
            print(f"  Sites:              {', '.join(study['roster'])}")
            print(f"  Roster fingerprint: {study['roster_fingerprint']}")
        if study["model"]:
            print(printable(f"  Model:              {study['model']}"))
    print(printable(f"\n{spending.in_words(spent)}"))


def _study_row(study: dict[str, Any]) -> tuple[str, ...]:
    consented, cost = (study["consented"] or "-")[:10], spending.shown(study["spent"])
    names = str(study["number"]), study["name"], short_digest(study["digest"])
    return *names, study["state"], consented, cost


def _read(saved: Database) -> dict[str, Any]:
    idle = "starting" if is_running(saved.folder) else "not running"
    live = LiveNote(saved.folder).read() or {"state": idle, "detail": ""}
    rows = saved.run("SELECT * FROM studies LEFT JOIN ledger ON study = number ORDER BY number")
    changed = saved.run("SELECT name FROM peers WHERE new_key NOTNULL")
    return {
        **{name: saved.setting(name) for name in ("site", "address", "data", "key")},
        "policy": str(saved.folder / "policy.yaml"),
        **live,
        "paused": bool(saved.setting("paused")),
        "peers_with_new_keys": [row["name"] for row in changed],
        "studies": [_study(saved, row) for row in rows],
    }


def _study(saved: Database, row: sqlite3.Row) -> dict[str, Any]:
    model, charged = final_model(saved, row["number"]), row["time"] is not None
    left_it = row["answer"] in ("declined", "withdrawn")
    return {
        **{name: row[name] for name in ("number", "name", "digest")},
        "state": row["answer"] if left_it else row["ended"] or row["answer"] or "offered",
        "consented": iso_time(row["time"]) if charged else None,
        "spent": spending.amount(row["epsilon"], row["delta"]) if charged else None,
        "roster": json.loads(row["roster"] or "[]"),
        "roster_fingerprint": row["fingerprint"],
        "model": str(model) if model.exists() else None,
    }


def audit(site: SITE = None, state: STATE = None) -> None:
    """Print the audit log of all that left this site, one JSON object per line.

    Example: fed-client audit > audit.jsonl
    """
    with open_state(find_folder(state, site)) as saved:
        for entry in saved.audit_log():
            print(json.dumps(entry))


def report(
    study: NUMBER = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("site-report.html"),
    site: SITE = None,
    state: STATE = None,
) -> None:
    """Write this site's private page: its curves, and how the model does on its patients.

    Example: fed-client report --out our-results.html
    """
    from fed_client.releases import own_results
    from fed_common.report.site_page import write_site_page
    from fed_common.study.schema import Study

    with open_state(find_folder(state, site)) as saved:
        row = find_study(saved, study, "number IN (SELECT study FROM releases)", "has results")
        model = final_model(saved, row["number"])
        own = own_results(saved, row["number"])
        offered = Study.model_validate_json(row["text"])
        write_site_page(offered, saved.setting("site"), own, model if model.exists() else None, out)
    print(f"Wrote {out}")
