"""Write the study's JSON Schema and its reference page: python docs/make_reference.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fed_common.study.load import load_study, preset_names
from fed_common.study.schema import Study

Node = dict[str, Any]

ROOT = Path(__file__).parents[1]
_WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_EXTENDS = {
    "type": "string",
    "description": "A preset or a YAML file whose keys this one starts from.",
}
_OPENING = """\
# Study reference

<!-- Written by docs/make_reference.py from the schema. Edit the schema, and run that. -->

A study is a preset's name or a YAML file. `fed-server plan STUDY` checks one and says what it
would ask of each site.

```yaml
extends: heart
name: heart-private
rounds: 5
privacy: {epsilon: 8}
```

- `extends` merges key by key, except that `features`, `subgroups` and `map` are replaced whole.
- `--set training.learning_rate=0.01` changes one key wherever a study is named.
- With `privacy.epsilon`, a preset swaps in its settings for differential privacy. Your keys win.
- The defaults below are the schema's. A preset overrides many of them.

For completion and checks in an editor, the package holds the JSON Schema as
`fed_common/study/study.schema.json`. It checks names, types and ranges. Whether keys suit each
other is left to `fed-server plan`.
"""


def generated() -> dict[Path, str]:
    schema = Study.model_json_schema()
    schema["properties"] = {"extends": _EXTENDS, **schema["properties"]}
    sections = _sections("", schema, schema["$defs"], {})
    page = "\n".join([_OPENING, _presets(), *sections])
    for_files = {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_typed(schema)}
    for_files |= {"if": {"required": ["extends"]}, "else": {"required": schema["required"]}}
    return {
        ROOT / "docs/study-reference.md": page,
        ROOT / "common/fed_common/study/study.schema.json": json.dumps(for_files, indent=1) + "\n",
    }


def _as_typed(node: Any) -> Any:
    """The schema for files as people write them, which may lean on `extends` for any key."""
    if isinstance(node, list):
        return [_as_typed(each) for each in node]
    if not isinstance(node, dict):
        return node
    loose = {
        "anyOf" if key == "oneOf" else key: _as_typed(value)
        for key, value in node.items()
        if key not in ("required", "discriminator", "title")
    }
    if node.get("type") == "string":  # A category may be 1 or true, and is read as text.
        loose["type"] = ["string", "number", "boolean"]
    if node.get("title") == "Patient" and "properties" in node:  # Or just a column's name.
        loose["type"] = ["object", "string"]
    if "$ref" in node:
        loose.pop("default", None)
    return loose


def _table(title: str, about: str, header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)]
    return "\n\n".join(filter(None, [f"## {title}", about, "\n".join(lines)])) + "\n"


def _presets() -> str:
    studies = {name: load_study(name) for name in preset_names()}
    rows: list[tuple[str, ...]] = [
        (f"`{name}`", study.data.kind, f"`{study.model.name}`", study.description)
        for name, study in studies.items()
    ]
    return _table("Presets", "", ("Preset", "Data", "Model", "Purpose"), rows)


def _sections(path: str, node: Node, known: Node, shown: dict[str, str]) -> Iterator[str]:
    """A table of this section's keys, then those of each section inside it that is new."""
    rows: list[tuple[str, ...]] = []
    inner = []
    for key, field in node["properties"].items():
        below = f"{path.partition(' ')[0]}.{key}".lstrip(".")
        for name in _referred(field):
            if name not in shown:
                kind = known[name]["properties"].get("kind", {}).get("const")
                suffix = ".NAME" if "additionalProperties" in field else ""
                shown[name] = f"{below} (kind: {kind})" if kind else below + suffix
                inner.append(name)
        default = "required" if key in node.get("required", ()) else _default(field)
        rows.append((f"`{key}`", _values(field, shown), default, field.get("description", "")))
    header = ("Key", "Values", "Default", "Meaning")
    yield _table(path or "Top level", node.get("description", ""), header, rows)
    for name in inner:
        yield from _sections(shown[name], known[name], known, shown)


def _referred(field: Node) -> list[str]:
    options = [field, *field.get("anyOf", ()), *field.get("oneOf", ())]
    options.append(field.get("additionalProperties") or {})
    return [option["$ref"].rpartition("/")[2] for option in options if "$ref" in option]


def _default(field: Node) -> str:
    if isinstance(default := field.get("default", {}), dict):
        return ""
    return f"`{default if default and isinstance(default, str) else json.dumps(default)}`"


def _values(field: Node, shown: dict[str, str]) -> str:
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_values(option, shown) for option in options)
    if "$ref" in field:
        title = shown[_referred(field)[0]]
        anchor = "".join(c for c in title.lower().replace(" ", "-") if c.isalnum() or c in "-_")
        return f"[{title}](#{anchor})"
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if field["type"] == "array":
        least, most = field.get("minItems", 0), field.get("maxItems")
        count = "" if most is None else f" {most}" if least == most else f" {least} to {most}"
        item = _values(field.get("items") or field["prefixItems"][0], shown)
        return f"list{count and ' of' + count} ({item})"
    if field["type"] == "object":
        return f"map to {_values(field['additionalProperties'], shown)}"
    bounds = [f"{sign} {field[key]:.10g}" for key, sign in _BOUNDS.items() if key in field]
    return f"{_WORDS.get(field['type'], field['type'])} {', '.join(bounds)}".strip()


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, encoding="utf-8", newline="\n")
