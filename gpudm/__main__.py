"""`python -m gpudm`."""

from gpudm.cli.commands import main

main()
