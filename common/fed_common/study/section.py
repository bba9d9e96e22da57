"""What every part of a study or policy file has in common."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
"""Annotates a choice that people may type in any letter case."""


class Section(BaseModel):
    """A fixed set of keys. A misspelt one is an error that suggests the right one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = {_lower(key): value for key, value in given.items()}
        if len(keys) < len(given):
            raise ValueError("a key appears twice, in different letter case")
        for key in keys:
            if key not in cls.model_fields:
                close = get_close_matches(str(key), cls.model_fields, n=1)
                advice = f"did you mean '{close[0]}'?" if close else ""
                raise ValueError(
                    f"unknown key '{key}': {advice or 'use ' + ', '.join(cls.model_fields)}"
                )
        return keys
