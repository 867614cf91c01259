"""The `skillgraph` command."""

import sys


def main() -> None:
    # A hook must exit 0 whatever its flags are, and runs before every prompt, so it bypasses typer.
    if sys.argv[1:2] == ["hook"]:
        from skillgraph.cli.hook import main as run
    else:
        from skillgraph.cli.main import main as run
    run()


if __name__ == "__main__":
    main()
