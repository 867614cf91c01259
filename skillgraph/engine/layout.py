"""How chosen units read: verbatim, in source order, under their headings, with the way to the rest."""

from collections.abc import Collection, Mapping

from skillgraph.graph.units import Tree

SEPARATOR = "\n\n"


def own_text(tree: Tree, position: int) -> str:
    unit = tree.units[position]
    return unit.text[tree.body :].lstrip("\ufeff\r\n") if position == 0 else unit.text


def block(
    tree: Tree,
    kept: Collection[int],
    folder: str | None = None,
    description: str | None = None,
    rewritten: Mapping[int, str] | None = None,
) -> str:
    """One skill's part of a context, from the positions whose own text is `kept`."""
    description = description or tree.description
    if len(tree.units) == 1 and not own_text(tree, 0).strip():
        return description
    body = "".join((rewritten or {}).get(p) or own_text(tree, p) for p in sorted(kept)).strip()
    rest = f"\n\n[The rest: `skillgraph show {tree.id}`]" if len(kept) < len(tree.units) else ""
    return f"# Skill: {tree.id}\n{description}\n\n{body}{rest}"


def whole(tree: Tree, folder: str | None = None) -> str:
    """All of a skill's SKILL.md, as a context would show it."""
    return block(tree, [p for p, unit in enumerate(tree.units) if unit.file == tree.units[0].file], folder)


def part(tree: Tree, position: int, folder: str | None = None) -> str:
    """One unit's subtree under its headings, as a context would show it."""
    if position == 0:
        return whole(tree, folder)
    kept, above = set(tree.subtree(position)), position
    while (above := tree.units[above].under) >= 0:
        kept.add(above)
    return block(tree, kept, folder)
