"""The `skillgraph` command."""

import sys


def main() -> None:
    # A hook must exit 0 whatever its flags are, and runs before every prompt, so it bypasses typer.
    if sys.argv[1:2] == ["hook"]:
        from skillgraph.cli import hook

        hook.main()
    else:
        from skillgraph.cli import main as commands

        commands.main()


if __name__ == "__main__":
    main()
