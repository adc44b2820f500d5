"""The `gpudm` command, and all that it shows in a terminal."""
