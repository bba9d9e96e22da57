"""Conversions between units that do not depend on what is measured."""

from fed_common.errors import FedwardError
from fed_common.study.spelling import folded

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_LITRES = {"l": 1.0, "dl": 0.1, "ml": 1e-3}
_YEAR = 365.25 * 86_400


def _per_volume(unit: str) -> dict[str, float]:
    return {
        f"{prefix}{unit}/{volume}": size / litres
        for prefix, size in _PREFIXES.items()
        for volume, litres in _LITRES.items()
    }


# Units of one line convert into each other. Spaces separate the spellings of one unit.
_SIZES: tuple[dict[str, float], ...] = (
    {"m": 1, "cm": 0.01, "mm": 0.001, "in inch inches": 0.0254, "ft feet": 0.3048},
    {"kg": 1, "g": 1e-3, "mg": 1e-6, "lb lbs pounds": 0.45359237, "oz": 0.028349523125},
    {"mmhg torr": 133.322387415, "kpa": 1000, "pa": 1, "cmh2o": 98.0665, "mbar hpa": 100},
    {
        "ms": 1e-3,
        "s second seconds": 1,
        "min minute minutes": 60,
        "h hour hours": 3600,
        "d day days": 86_400,
        "week weeks": 7 * 86_400,
        "month months": _YEAR / 12,
        "y yr year years": _YEAR,
    },
    {"fraction l/l": 1, "% percent": 0.01},
    {"/min 1/min bpm": 1, "hz /s": 60},
    {"/nl 10^9/l 10^3/ul k/ul": 1, "/ul /mm3": 1e-3},
    {"u/l iu/l": 1, "ukat/l": 60},
    _LITRES,
    _per_volume("g"),
    _per_volume("mol"),
    _per_volume("eq"),
)
_DEGREES = {"c celsius": (1.0, 0.0), "f fahrenheit": (5 / 9, -160 / 9), "k kelvin": (1.0, -273.15)}

_UNITS = {
    spelling: (kind, size, zero)
    for kind, units in enumerate(
        (*({name: (size, 0.0) for name, size in sizes.items()} for sizes in _SIZES), _DEGREES)
    )
    for name, (size, zero) in units.items()
    for spelling in name.split()
}


def conversion(source: str, target: str | None) -> tuple[float, float]:
    """The factor and offset that take a value in `source` to one in `target`."""
    if target is not None and _key(source) == _key(target):
        return 1.0, 0.0
    have, want = _UNITS.get(_key(source)), _UNITS.get(_key(target or ""))
    if have is None or want is None or have[0] != want[0]:
        raise FedwardError(
            f"no general conversion from {source} to {target or 'a feature that has no unit'}",
            "Beside its `unit`, add the `factor` to multiply by to reach the study's unit.",
        )
    return have[1] / want[1], (have[2] - want[2]) / want[1]


def _key(unit: str) -> str:
    return folded(unit).replace(" ", "").replace("°", "").replace("μ", "u").replace("mcg", "ug")
