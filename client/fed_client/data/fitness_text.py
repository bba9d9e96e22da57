"""What `fed-client check` prints of the data's fitness."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from fed_client.data.fitness import Fitness
from fed_client.data.problems import Problem, by_fix, problem_lines
from fed_common.command import print_table
from fed_common.logs import printable

_LISTED_WARNINGS = 50


def print_fitness(fitness: Fitness, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(fitness), indent=2))
        return
    rows = [("", "records", "patients", *fitness.parts["all"].classes)]
    for name, part in fitness.parts.items():
        numbers = (part.records, part.patients, *part.classes.values())
        rows.append((name, *(f"{number:,}" for number in numbers)))
    print_table(rows)
    print(printable("\n".join(_findings(fitness))))


def _findings(fitness: Fitness) -> Iterator[str]:
    if fitness.random_split:
        yield "Under differential privacy the site's own key splits, so these sizes will vary."
    for label, count in fitness.ignored.items():
        yield f"Left out as the study or data.yaml says: {count:,} ({label})"
    if fitness.duplicates:
        yield f"Copies of another image: {fitness.duplicates:,}. Each stays in its original's part."
    if fitness.sheet:
        yield f"Images as the model will see them: {fitness.sheet}"
    if warnings := [problem for problem in fitness.problems if not problem.blocking]:
        yield f"\nWarnings ({len(warnings):,}):"
        yield from _abridged(warnings)
    if blocking := [problem for problem in fitness.problems if problem.blocking]:
        yield f"\nProblems ({len(blocking):,}):"
        yield from problem_lines(blocking)
    else:
        yield f"\nThe data is fit for the study {fitness.study}."


def _abridged(warnings: list[Problem]) -> Iterator[str]:
    """A warning that is true of thousands of files must not bury the others."""
    for alike in by_fix(warnings).values():
        yield from problem_lines(alike[:_LISTED_WARNINGS])
        if len(alike) > _LISTED_WARNINGS:
            yield f"    And {len(alike) - _LISTED_WARNINGS:,} more, which --json lists."
