"""JSON Lines files, as lines that know their place."""

from pathlib import Path

from skillgraph.errors import InputError


def read_lines(path: str | Path, kind: str) -> list[tuple[str, str]]:
    """Each line that is not blank, with its place for an error to name. `kind` says what file is wanted."""
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name {kind}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    return [(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]
