"""`python -m gpudm`."""

from gpudm.cli import main

main()
