"""Typed parameters: declared once as dataclass fields, and read from forms, JSON or `--set` alike."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin

from django import forms

from studies.core.errors import Refusal

T = TypeVar("T")
MOST_ITEMS = 40
TRUTH_VALUES = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def parameter(
    default: T, help: str, low: float | None = None, high: float | None = None, choices: tuple[str, ...] = ()
) -> T:
    """For a tuple, the bounds and choices are each item's."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


def seed_parameter() -> int:
    return parameter(0, "Seed of everything random.", 0, 2**31 - 1)


class ListField(forms.Field):
    """A list, or text with commas or spaces between its items."""

    def __init__(self, item: forms.Field, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.item = item

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value

    def to_python(self, value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else re.findall(r"[^,\s\[\]]+", str(value or ""))
        if len(items) > MOST_ITEMS:
            raise forms.ValidationError(f"Give at most {MOST_ITEMS} values.")
        return tuple(dict.fromkeys(self.item.clean(str(item)) for item in items))


def form_field(kind: Any, rules: Mapping[str, Any], **options: Any) -> forms.Field:
    if get_origin(kind) is tuple:
        return ListField(form_field(get_args(kind)[0], rules), **options)
    if kind is bool:
        answers = [("True", "yes"), ("False", "no")]
        return forms.TypedChoiceField(choices=answers, coerce=lambda answer: answer == "True", **options)
    if rules["choices"]:
        message = f"Choose from {', '.join(rules['choices'])}."
        choices = [(choice, choice) for choice in rules["choices"]]
        return forms.ChoiceField(choices=choices, error_messages={"invalid_choice": message}, **options)
    if kind is str:
        return forms.CharField(max_length=300, **options)
    return (forms.IntegerField if kind is int else forms.FloatField)(
        min_value=rules["low"], max_value=rules["high"], **options
    )


def form_fields(parameters: type[Any]) -> dict[str, forms.Field]:
    return {
        field.name: form_field(field.type, field.metadata, initial=field.default, help_text=field.metadata["help"])
        for field in dataclasses.fields(parameters)
    }


def resolve(parameters: type[T], given: Mapping[str, Any]) -> T:
    fields, values = form_fields(parameters), {}
    for key, value in given.items():
        if key not in fields:
            raise Refusal(f"There is no parameter {key[:100]!r}. The parameters are {', '.join(fields)}.")
        if isinstance(fields[key].initial, bool):
            value = TRUTH_VALUES.get(str(value).lower(), value)
        is_list = isinstance(value, list | tuple) and isinstance(fields[key], ListField)
        try:
            values[key] = fields[key].clean(value if is_list else str(value))
        except forms.ValidationError as error:
            raise Refusal(f"Parameter {key}: {error.messages[0]}") from None
    return parameters(**values)


def restore(parameters: type[T], stored: Mapping[str, Any]) -> T:
    return parameters(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})


def from_assignments(assignments: list[str]) -> dict[str, str]:
    """From lines such as `trees=100`."""
    for assignment in assignments:
        if "=" not in assignment:
            raise Refusal(f"Write a parameter as KEY=VALUE, not {assignment[:100]!r}.")
    return {key.strip().replace("-", "_"): value.strip() for key, _, value in (a.partition("=") for a in assignments)}
