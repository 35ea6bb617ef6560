"""`python -m wherry.cli` is the `wherry` command."""

from .main import main

main()
