"""Read and write YAML as people mean it (version 1.2), and remember each key's line."""

import re
from typing import Any, ClassVar, NamedTuple, TypeAlias

import yaml

from gpudm.errors import InputError

KeyPath: TypeAlias = tuple[str | int, ...]

MOST_BYTES = 1 << 20
MOST_VALUES = 30_000

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]{3})*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
_RESOLVERS = [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, pattern in _SCALARS.items()]


class ParsedYaml(NamedTuple):
    values: Any
    lines: dict[KeyPath, int]  # of every key and list item
    repeats: list[tuple[int, str]]  # a line and a message for each repeated key


class _TooManyValuesError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """PyYAML follows version 1.1, in which 1e-3 is text, `no` is false and 010 is 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {None: _RESOLVERS}  # type: ignore[misc]
    _nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._nodes += 1
        if self._nodes > 2 * MOST_VALUES:  # a key and its value are two nodes
            raise _TooManyValuesError
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    """Quotes text that either version of YAML would read as something else."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        **yaml.SafeDumper.yaml_implicit_resolvers,
        None: _RESOLVERS,
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(loader: _Loader, node: Any) -> str:
    """JSON writes an emoji as two escapes, which PyYAML leaves apart."""
    return str(loader.construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")


_Loader.add_constructor(_TAG + "str", _text)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))
_Dumper.add_multi_representer(object, lambda dumper, value: dumper.represent_str(str(value)))


def write_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


def read_yaml(text: str, name: str) -> ParsedYaml:
    lines: dict[KeyPath, int] = {}
    repeats: list[tuple[int, str]] = []
    characters = 0

    def visit(node: yaml.Node, path: KeyPath) -> None:
        nonlocal characters
        characters += len(node.value) + sum(len(str(key)) for key in path[-1:])
        if len(lines) + len(repeats) > MOST_VALUES or characters > 2 * MOST_BYTES:
            raise _TooManyValuesError
        children: list[tuple[Any, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
                raise yaml.MarkedYAMLError(problem="a key must be a plain name", problem_mark=node.start_mark)
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(position, item, item) for position, item in enumerate(node.value)]
        for key, marked, child in children:
            line = marked.start_mark.line + 1
            if (*path, key) in lines:
                earlier = lines[*path, key]
                repeats.append(
                    (line, f"{name}, line {line}: '{key}' is also set on line {earlier}. Keep one.")
                )
                node.value = [pair for pair in node.value if pair[0] is not marked]
            else:
                lines[*path, key] = line
                visit(child, (*path, key))

    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return ParsedYaml(None, lines, repeats)
        visit(root, ())
        return ParsedYaml(loader.construct_document(root), lines, repeats)
    except _TooManyValuesError:
        raise InputError(
            f"{name} expands to more than {MOST_VALUES:,} values or {2 * MOST_BYTES >> 20} MB. "
            "Use fewer aliases and shorter lists."
        ) from None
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
    except (TypeError, LookupError, AttributeError):
        raise InputError(
            f"{name} has a tag, such as !!int, that does not suit its value. Remove it."
        ) from None
