"""Reading a YAML file that a person wrote, and saying what is wrong with it."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from fed_common.errors import FedwardError

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 200_000

Parsed = TypeVar("Parsed", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Keeps each scalar as typed, for the schema to convert: `no` and `010` may be labels."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile(r"^(~|null|Null|NULL|)$"), [*"~nN", ""]
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys of a YAML file. Every scalar is text or None."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FedwardError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    keys = parse_yaml(content, str(path)) or {}
    if not isinstance(keys, dict):
        raise FedwardError(f"{path} holds no keys.", "Write one 'key: value' on each line.")
    return keys


def parse_yaml(content: bytes, source: str) -> Any:
    if len(content) > MAX_BYTES:
        raise FedwardError(f"{source} is larger than 1 MiB.", "Check that it is the right file.")
    try:
        _check_expanded_size(content, source)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FedwardError(
            f"{source}{line} is not valid YAML: {error.problem}.",
            "Indent with spaces, not tabs, and put quotes around text that holds ':' or '#'.",
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise FedwardError(
            f"{source} cannot be read as YAML: {str(error).splitlines()[0]}.", "Save it as UTF-8."
        ) from None


def _check_expanded_size(content: bytes, source: str) -> None:
    """Count values as if aliases were written out, before anything recursive sees them."""
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = MAX_VALUES  # An alias to it from inside would never end.
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored[anchor] = values - before
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH or values > MAX_VALUES:
            raise FedwardError(
                f"{source} nests over {MAX_DEPTH} levels deep or has over {MAX_VALUES:,} values.",
                "Check that it is the right file.",
            )


def validated(schema: type[Parsed], keys: object, source: str) -> Parsed:
    """`keys` as a `schema`, or an error that lists every key at fault."""
    try:
        return schema.model_validate(keys)
    except ValidationError as error:
        faults = [
            f"{_key_path(fault['loc'], keys)}{fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        ]
        raise FedwardError(
            f"{source}: " + "\n  ".join(dict.fromkeys(faults)), "Correct that and try again."
        ) from None


def _key_path(location: tuple[int | str, ...], keys: Any) -> str:
    """The dotted key as the user wrote it, without the union tags that pydantic adds."""
    path = []
    for depth, key in enumerate(location):
        if isinstance(keys, dict) and (key in keys or depth == len(location) - 1):
            if key not in keys and key == keys.get("kind"):
                continue
            path.append(str(key))
            keys = keys.get(key)
    return f"{'.'.join(path)}: " if path else ""
