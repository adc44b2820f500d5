"""Read YAML as people mean it (version 1.2), and remember each key's line."""

import re
from typing import Any, ClassVar, TypeAlias

import yaml

from gpudm.errors import InputError

KeyPath: TypeAlias = tuple[str | int, ...]

MOST_BYTES = 1 << 20
MOST_VALUES = 100_000

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]{3})*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """PyYAML follows version 1.1, in which 1e-3 is text, `no` is false and 010 is 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, pattern in _SCALARS.items()]
    }


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def read_yaml(text: str, name: str) -> tuple[Any, dict[KeyPath, int]]:
    """The document, and the line of every key and list item in it."""
    lines: dict[KeyPath, int] = {}

    def visit(node: yaml.Node, path: KeyPath) -> None:
        if len(lines) > MOST_VALUES:
            raise InputError(f"{name} expands to more than {MOST_VALUES} values. Use fewer aliases.")
        children: list[tuple[Any, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(position, item, item) for position, item in enumerate(node.value)]
        for key, marked, child in children:
            line = marked.start_mark.line + 1
            if (*path, key) in lines:
                raise InputError(
                    f"{name}, line {line}: '{key}' is also set on line {lines[*path, key]}. Keep one."
                )
            lines[*path, key] = line
            visit(child, (*path, key))

    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None, lines
        visit(root, ())
        return loader.construct_document(root), lines
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(
            f"{place}: {error.problem}. Check the indentation, brackets and quotes there."
        ) from None
    except RecursionError:
        raise InputError(f"{name} nests too deeply, or an alias contains itself. Flatten it.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None
