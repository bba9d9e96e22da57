"""From a preset's name or a YAML file, with `extends` and `--set`, to a study."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from fed_common.errors import FedwardError
from fed_common.study.schema import Study
from fed_common.study.yaml_file import parse_yaml, read_yaml, validated

PRESETS = Path(__file__).with_name("presets")
_MAX_EXTENDS = 10
# These hold the user's own words, so a study that gives them replaces what it extends.
_REPLACED_WHOLE = {"features", "subgroups", "map"}
# These start from nothing, and take only a few steps a round on a site's few hundred records.
_RATES = {"linear": 0.03, "mlp": 0.003, "lstm": 0.003, "gru": 0.003}

Keys = dict[str, Any]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_study(source: str | Path, settings: Iterable[str] = ()) -> Study:
    """The study that `source` names, changed by `KEY=VALUE` settings.

    With `privacy.epsilon`, a preset is followed by its file in presets/private, which swaps in
    what suits differential privacy. The user's own keys win over both.
    """
    chain = list(_chain(_locate(str(source), Path())))[::-1]
    changes = [_parse_setting(setting) for setting in settings]
    keys = _combine(chain, changes)
    privacy = keys.get("privacy")
    if isinstance(privacy, dict) and privacy.get("epsilon") is not None:
        keys = _combine(list(_with_private_variants(chain)), changes)
    return _with_suitable_rate(validated(Study, keys, f"Study {source}"))


def _with_suitable_rate(study: Study) -> Study:
    training, rate = study.training, _RATES.get(study.model.name)
    if rate is None or study.data.kind == "images" or "learning_rate" in training.model_fields_set:
        return study
    # Adam moves every weight by about the rate, so a step's effect grows with the inputs' number.
    limit = max(round(1 / study.data.input_shape[-1], 4), training.learning_rate)
    suited = training.model_copy(update={"learning_rate": min(rate, limit)})
    return study.model_copy(update={"training": suited})


def _locate(source: str, beside: Path) -> Path:
    name = source.strip().lower()
    if name in preset_names():
        return PRESETS / f"{name}.yaml"
    if (beside / source).is_file():
        return beside / source
    close = get_close_matches(name, preset_names(), n=1)
    raise FedwardError(
        f"'{source}' is neither a preset nor a file.",
        f"Did you mean {close[0]}?" if close else f"The presets are {', '.join(preset_names())}.",
    )


def _chain(path: Path) -> Iterator[tuple[Path, Keys]]:
    """A study's file, then each one that it extends."""
    for _ in range(_MAX_EXTENDS):
        keys = _lower_keys(read_yaml(path))
        model = keys.get("model")
        if isinstance(model, dict) and isinstance(model.get("weights"), str):
            model["weights"] = str(path.parent / Path(model["weights"]).expanduser())
        parent = keys.pop("extends", None)
        yield path, keys
        if parent is None:
            return
        path = _locate(str(parent), path.parent)
    raise FedwardError(
        f"{path} is part of a chain of over {_MAX_EXTENDS} `extends`.",
        "Check that no study extends itself.",
    )


def _lower_keys(keys: Keys) -> Keys:
    lowered: Keys = {}
    for typed, value in keys.items():
        key = str(typed).strip().lower()
        if key in lowered:
            raise FedwardError(f"The key '{key}' appears twice.", "Keep one of them.")
        nested = isinstance(value, dict) and key not in _REPLACED_WHOLE
        lowered[key] = _lower_keys(value) if nested else value
    if isinstance(lowered.get("kind"), str):
        lowered["kind"] = lowered["kind"].strip().lower()
    return lowered


def _with_private_variants(chain: list[tuple[Path, Keys]]) -> Iterator[tuple[Path, Keys]]:
    presets = [layer for layer in chain if layer[0].parent == PRESETS]
    yield from presets
    if presets and (variant := PRESETS / "private" / presets[-1][0].name).exists():
        yield variant, read_yaml(variant)
    yield from chain[len(presets) :]


def _combine(chain: list[tuple[Path, Keys]], changes: list[tuple[list[str], Any]]) -> Keys:
    keys: Keys = {}
    for _, layer in chain:
        keys = _merged(keys, layer)
    for path, value in changes:
        keys = _with_value(keys, path, value)
    return keys


def _merged(below: Keys, above: Keys) -> Keys:
    merged = dict(below)
    for key, value in above.items():
        both = isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = _merged(below[key], value) if both and key not in _REPLACED_WHOLE else value
    return merged


def _parse_setting(setting: str) -> tuple[list[str], Any]:
    key, equals, value = setting.partition("=")
    if not equals or not key.strip():
        raise FedwardError(f"--set {setting} is not KEY=VALUE.", "For example: --set rounds=5")
    return [part.strip() for part in key.split(".")], parse_yaml(value.encode(), f"--set {key}")


def _with_value(keys: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    keys = keys if isinstance(keys, dict) else {}
    key = next((known for known in keys if str(known).lower() == path[0].lower()), path[0])
    return {**keys, key: _with_value(keys.get(key), path[1:], value)}
