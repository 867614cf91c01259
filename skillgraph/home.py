"""Where all state is kept. A prompt hook needs to know this without loading the settings."""

import os
from pathlib import Path


def find_home(given: str | Path | None = None) -> Path:
    """`given`, else SKILLGRAPH_HOME, else the system's folder for a user's data."""
    home = given or os.environ.get("SKILLGRAPH_HOME")
    if not home:
        import platformdirs

        home = platformdirs.user_data_path("skillgraph")
    return Path(home).expanduser().absolute()
