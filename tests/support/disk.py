"""A disk with no room, made by a limit on the size of files, which needs no privileges."""

import resource
import subprocess
import sys


def run_with_room(size, *arguments, stdin=""):
    """Run `skillgraph` in a process that cannot write past `size` bytes of any file."""
    done = subprocess.run(
        [sys.executable, "-B", "-m", "skillgraph", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "Traceback" not in done.stderr
    return done


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def complaint(done):
    """The one line with which a command failed."""
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    return done.stderr
