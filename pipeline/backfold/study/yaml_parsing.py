"""Parses the user's YAML, within limits that no honest study reaches."""

from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SafeConstructor, ScalarNode

from backfold.errors import InputError

MOST_BYTES = 2**20
_MOST_LEVELS, _MOST_VALUES = 50, 500_000
# Long text counts as several values, since each alias of it is written out in full.
_LETTERS_PER_VALUE = 32
_TOO_DEEP = f"is nested more than {_MOST_LEVELS} levels deep. Check its brackets, indentation and aliases."


def parse_yaml(text: str | bytes, source: str) -> Any:
    """`source` names the text in an error."""
    if len(text) > MOST_BYTES:
        raise InputError(
            f"{source} is larger than {MOST_BYTES // 2**20} MiB. Give the study, and name the data in its "
            "`data.path`."
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _BoundedConstructor
    try:
        return yaml.load(text)
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    except RecursionError:
        raise InputError(f"{source} {_TOO_DEEP}") from None
    except KeyError:
        raise InputError(f"{source} is not valid YAML: a value does not suit its tag.") from None
    except Exception as error:
        # Odd tags and keys raise plain errors. The whole message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).split(" with value")[0].partition("\n")[0]
        raise InputError(f"{source}{line} is not valid YAML: {problem}.") from None


class _BoundedConstructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        # Before any value is made, since making them already expands merges.
        _extent(node, {})
        return super().construct_document(node)


def _extent(node: Node, known: dict[int, tuple[int, int] | None]) -> tuple[int, int]:
    """Its values and levels once aliases are expanded. `known` has None for the nodes around it."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value) // _LETTERS_PER_VALUE, 0
    if id(node) not in known:
        known[id(node)] = None
        parts = [one for pair in node.value for one in pair] if isinstance(node, MappingNode) else node.value
        extents = [_extent(part, known) for part in parts]
        values = 1 + sum(values for values, _ in extents)
        levels = 1 + max((levels for _, levels in extents), default=0)
        if levels > _MOST_LEVELS:
            raise InputError(_TOO_DEEP)
        if values > _MOST_VALUES:
            raise InputError(
                f"has more than {_MOST_VALUES:,} values once its aliases are expanded. Use fewer aliases."
            )
        known[id(node)] = values, levels
    if (extent := known[id(node)]) is None:
        line = node.start_mark.line + 1
        raise InputError(f"has an anchor on line {line} that contains its own alias. Remove that alias.")
    return extent
