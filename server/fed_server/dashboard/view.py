"""What the dashboard shows."""

from pathlib import Path
from statistics import median

from fed_common.report import wording
from fed_common.report.blocks import Block, Cell, Facts, Page, Section, Table, Tiles
from fed_common.report.page import render_page
from fed_common.report.rounds import curve_charts
from fed_common.study.naming import short_digest
from fed_server.snapshot import SiteSnapshot, Snapshot, StudySnapshot

_SCRIPT = Path(__file__).with_name("refresh.js").read_text(encoding="utf-8")
_TONES = {
    **dict.fromkeys(("finished", "connected", "ready"), "good"),
    **dict.fromkeys(("running", "preparing", "working", "awaiting", "waiting"), "busy"),
    **dict.fromkeys(("failed", "paused", "late", "declined", "offline", "withdrawn"), "bad"),
}
_UNDER_WAY = ("waiting", "running", "paused")


def live_page(snapshot: Snapshot) -> str:
    studies = snapshot["studies"]
    begun = [study for study in studies if study["state"] != "queued"] or studies[:1]
    sections = [Section("No study yet", ["Start one with: fed-server submit STUDY"])]
    curves: list[Block] = []
    if begun:
        study = max(begun, key=lambda each: (each["state"] in _UNDER_WAY, each["number"]))
        sections = [Section(f"Study {study['number']}: {study['name']}", _progress(study))]
        history = {each["round"]: each["metrics"] for each in study["history"] if each["metrics"]}
        if history and study["epsilon"] is not None:
            curves.append("These figures carry noise, for differential privacy.")
        curves += curve_charts(history, {}, study["best_round"])
    server = {"Address": snapshot["address"], "Roster fingerprint": snapshot["roster_fingerprint"]}
    sections += [
        Section("Sites", [_sites(snapshot["sites"])]),
        Section("Round by round", curves),
        Section("All studies", [_studies(studies)] if len(studies) > 1 else []),
        Section("This server", [Facts(server)]),
    ]
    subtitle = "A read-only view that keeps itself up to date."
    return render_page(Page("Dashboard", "The federation", subtitle, sections), _SCRIPT)


def _progress(study: StudySnapshot) -> list[Block]:
    history, state = study["history"], study["state"]
    done = history[-1]["round"] if history else 0
    doing = f"summing: {study['step'].replace('_', ' ')}" if study["step"] else ""
    left = ""
    # The head start takes its own time, which says nothing about the rounds.
    seconds = [each["seconds"] for each in history[-10:] if each["round"]]
    if state == "running" and seconds and done < study["rounds"]:
        left = f"about {wording.duration(median(seconds) * (study['rounds'] - done))} left"
    best = next((each for each in history if each["round"] == study["best_round"]), None)
    f1 = best["metrics"].get("f1") if best else None
    epsilon = study["epsilon"]
    noised = "" if epsilon is None else " (noised)"
    tiles = {
        "State": Cell(state, doing if state == "running" else "", _TONES.get(state, "")),
        "Rounds done": Cell(
            f"{done} of {study['rounds']}", left, "", done / max(study["rounds"], 1)
        ),
        f"Best validation F1{noised}": Cell("–")
        if f1 is None
        else Cell(wording.shown("f1", f1), f"round {study['best_round']}"),
        "Differential privacy": Cell("off" if epsilon is None else f"ε = {epsilon:g}"),
    }
    return [Tiles(tiles), *filter(None, [study["reason"]])]


def _state(state: str, reason: str, progress: float | None = None) -> Cell:
    return Cell(state, reason, _TONES.get(state, "faint"), progress)


def _sites(sites: list[SiteSnapshot]) -> Block:
    if not sites:
        return "None is invited yet. Invite some with: fed-server invite NAME..."
    rows: list[list[str | Cell]] = [
        [site["name"], _state(site["state"], site["reason"], site["progress"])] for site in sites
    ]
    return Table("sites", "", ["Site", "State"], rows, words=2)


def _studies(studies: list[StudySnapshot]) -> Table:
    rows: list[list[str | Cell]] = [
        [
            Cell(f"{study['number']}: {study['name']}", short_digest(study["digest"])),
            _state(study["state"], study["reason"]),
            f"{min(study['round'], study['rounds'])} of {study['rounds']}",
        ]
        for study in reversed(studies)
    ]
    return Table("studies", "", ["Study", "State", "Round"], rows, words=2)
