"""`fed-client status`, `audit` and `report`: what the site is doing, has sent, and has gained."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from fed_client.commands.options import NUMBER, SITE, STATE
from fed_client.state import final_model, find_folder, find_study, open_state
from fed_common.command import JSON, print_table
from fed_common.database import Database
from fed_common.logs import printable
from fed_common.running import LiveNote


def status(as_json: JSON = False, site: SITE = None, state: STATE = None) -> None:
    """Show what this site is doing, its studies, and the privacy that each one spent.

    Example: fed-client status
    """
    with open_state(find_folder(state, site)) as saved:
        now = _read(saved)
    if as_json:
        print(json.dumps(now, indent=2))
        return
    detail = f" ({now['detail']})" if now["detail"] else ""
    print(printable(f"Site {now['site']}: {now['state']}{detail}"))
    print(printable(f"Server: {now['address']}\nData: {now['data']}\nKey: {now['key']}"))
    for peer in now["peers_with_new_keys"]:
        print(f"{peer} has a new key. Check with its staff, then run `fed-client trust {peer}`.")
    if now["studies"]:
        print()
        heading = ("Study", "Name", "State", "Epsilon", "Delta", "Roster fingerprint", "Model")
        keys = ("number", "name", "state", "epsilon", "delta", "roster_fingerprint", "model")
        rows = [tuple(str(study[key] or "-") for key in keys) for study in now["studies"]]
        print_table([heading, *rows])
    print(f"\nSpent in all: epsilon {now['spent']['epsilon']}, delta {now['spent']['delta']}")


def _read(saved: Database) -> dict[str, Any]:
    live = LiveNote(saved.folder).read() or {"state": "not running", "detail": ""}
    rows = saved.run("SELECT * FROM studies LEFT JOIN ledger ON study = number ORDER BY number")
    charged = [row for row in rows if row["epsilon"] is not None]
    changed = saved.run("SELECT name FROM peers WHERE new_key NOTNULL")
    return {
        **{name: saved.setting(name) for name in ("site", "address", "data", "key")},
        **live,
        "paused": bool(saved.setting("paused")),
        "peers_with_new_keys": [row["name"] for row in changed],
        "spent": {
            name: _amount(sum(row[name] for row in charged)) for name in ("epsilon", "delta")
        },
        "studies": [
            {
                **{name: row[name] for name in ("number", "name", "digest")},
                "state": row["ended"] or row["answer"] or "offered",
                "epsilon": _amount(row["epsilon"]),
                "delta": _amount(row["delta"]),
                "roster_fingerprint": row["fingerprint"],
                "model": str(model)
                if (model := final_model(saved, row["number"])).exists()
                else None,
            }
            for row in rows
        ],
    }


def _amount(spent: float | None) -> float | str | None:
    if spent is None:
        return None
    return "unlimited (no DP)" if math.isinf(spent) else float(f"{spent:.6g}")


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
        row = find_study(saved, study, "number IN (SELECT study FROM releases)")
        model = final_model(saved, row["number"])
        own = own_results(saved, row["number"])
        offered = Study.model_validate_json(row["text"])
        write_site_page(offered, saved.setting("site"), own, model if model.exists() else None, out)
    print(f"Wrote {out}")
