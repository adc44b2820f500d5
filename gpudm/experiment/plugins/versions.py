"""Which code is behind users' methods, so that a saved model or a worker notices other code."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, TypeAlias

from gpudm.core.registry import PLUGINS
from gpudm.errors import InputError
from gpudm.experiment.plan.fingerprint import code_digest

# By registered name, the module that registered it and a hash of its code.
PluginVersions: TypeAlias = dict[str, dict[str, str]]


def plugins_in(values: Any) -> PluginVersions:
    """Those that a config or a packed model names."""
    names = sorted(PLUGINS.keys() & _words(values)) if PLUGINS else []
    return {name: {"module": PLUGINS[name].module, "code": _digest(name)} for name in names}


def changed_plugins(versions: PluginVersions) -> list[str]:
    return [name for name, one in versions.items() if name in PLUGINS and one["code"] != _digest(name)]


def load_on_worker(versions: PluginVersions) -> None:
    """Import the modules that the client has imported."""
    for name, version in versions.items():
        if (module := version["module"]) == "__main__":
            raise InputError(
                f"'{name}' is registered in a script or a notebook, which a worker cannot import. "
                "Move it to a module."
            )
        try:
            import_module(module)
        except Exception as error:
            raise InputError(
                f"The module of '{name}' cannot be imported ({type(error).__name__}: {error}). "
                f"Install {module} on every worker."
            ) from None
    for name in changed_plugins(versions):
        raise InputError(
            f"The code of '{name}' is not the client's. Give every worker the same code and libraries, "
            "and restart it."
        )


def _digest(name: str) -> str:
    return code_digest(PLUGINS[name].declared)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _words(item)
