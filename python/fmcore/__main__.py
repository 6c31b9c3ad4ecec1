"""`python -m fmcore` is the `fmcore` command."""

from fmcore.cli import main

main()
