"""``python -m costbound``."""

from costbound.cli.app import main

main()
