"""Why each skill and unit was taken or left, as a tree."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

if TYPE_CHECKING:
    from skillgraph.api.facade import Context

_STYLES = {"accept": "green", "rewrite": "cyan", "decompose": "yellow", "skip": "dim"}
_EVIDENCE = {"dense_piece": "cosine", "bm25": "BM25", "phrase": "phrases", "walk": "walk"}


def print_reasons(context: "Context") -> None:
    root = Tree(Text(f"Gate {context.gate}", "bold"))
    taken = {skill.id for skill in context.skills}
    for skill in context.candidates:
        verb = "taken" if skill.id in taken else "left"
        label = Text(f"{skill.id}: {verb}, score {skill.score:.2f}, {skill.tier}, {skill.reason}")
        label.stylize("bold" if skill.id in taken else "dim")
        label.append(
            f" ({', '.join(f'{title} {skill.evidence[name]:.2f}' for name, title in _EVIDENCE.items())})",
            "dim",
        )
        path = [root.add(label)]
        for unit in context.units:
            if unit.skill == skill.id:
                title = (unit.title or unit.id) if unit.depth else "the skill"
                del path[unit.depth + 1 :]
                path.append(
                    path[-1].add(Text(f"{unit.action} {title[:60]}: {unit.reason}", _STYLES[unit.action]))
                )
    console = Console()
    if not console.is_terminal:
        console.width = 400
    console.print()
    console.print(root)
