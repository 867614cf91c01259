"""Small skills, and folders of them, for tests of the graph."""

import tempfile
from pathlib import Path


def skill_text(name, **sections):
    sections = sections or {"Setup": f"Install {name}.", "Usage": f"Run {name}.", "Limits": "It is slow."}
    body = "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items())
    return f"---\nname: {name}\ndescription: How to use {name}.\n---\n\n# {name}\n\n{body}"


def write_skills(root, *ids):
    for id in ids:
        write_file(root / id / "SKILL.md", skill_text(id.rpartition("/")[2]))
    return root


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def reword(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def read_files(root):
    """Each file's bytes and executable bit."""
    return {
        path.relative_to(root).as_posix(): (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in root.rglob("*")
        if path.is_file()
    }


def exported(graph, at=None):
    with tempfile.TemporaryDirectory() as folder:
        assert not graph.library.export(folder, at=at).conflicts
        return read_files(Path(folder))
