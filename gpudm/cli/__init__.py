"""The `gpudm` command, and all that it shows in a terminal."""

from gpudm.cli.commands import main

__all__ = ["main"]
