"""`python -m fedlabelnoise` is the `fedlabelnoise` command."""

from fedlabelnoise.cli import main

main(prog_name="fedlabelnoise")
