"""What every section of a study has in common."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.errors import InputError, suggest


class Section(BaseModel):
    """Immutable, and strict about its keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        populate_by_name=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            public = (item for item in cls.model_fields.items() if SkipJsonSchema() not in item[1].metadata)
            keys = [field.alias or name for name, field in public]
            for key in given:
                if key not in keys and key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggest(key, keys)}")
        return given

    @classmethod
    def checked(cls, given: Any) -> Self:
        """Validates `given`, and raises one readable `InputError` if it is wrong."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(_first_fault(error)) from None

    def changed(self) -> set[str]:
        """The keys whose values are not the defaults."""
        return {
            name
            for name, field in type(self).model_fields.items()
            if getattr(self, name) != field.get_default(call_default_factory=True)
        }


def _first_fault(error: ValidationError) -> str:
    # Of a union's complaints, ours or the deepest is about the form that the user meant.
    faults = error.errors(include_url=False)
    rivals = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
    fault = max(rivals, key=lambda rival: (rival["type"] == "value_error", len(rival["loc"])))
    location = ".".join(
        str(part) for part in fault["loc"] if "[" not in str(part) and part not in ("str", "int", "callable")
    )
    if fault["type"] == "missing":
        return f"`{location}` is required. Add it to the study."
    if fault["type"] == "value_error":
        text = str(fault["ctx"]["error"])
    elif fault["type"] == "model_type":
        text = "expected keys and values, such as {key: value}."
    else:
        # Only short scalars are quoted: a mapping may hold a secret.
        given = fault["input"]
        quoted = isinstance(given, str | int | float | None) and len(str(given)) < 30
        text = fault["msg"].replace("tuple", "list").replace("Tuple", "List")
        text += f", not {given!r}." if quoted else "."
    return f"{location}: {text}" if location else text
