"""What must come with a unit for it to be read safely: its headings, its warnings and its set-up."""

import re
from dataclasses import dataclass
from functools import lru_cache

from skillgraph.graph.units import Tree

_WARNING = re.compile(
    r"^[\s>*_\-\d.)\[!<:]*(?:[⚠❗🚨⛔🛑]|(?:warning|caution|danger|important|critical|attention|never|do not|don't)\b)"
    r"|\*\*(?:warning|caution|danger)|cannot be undone|irreversibl",
    re.IGNORECASE | re.MULTILINE,
)
_SET_UP = re.compile(
    r"^[\s>*_\-\d.)]*(?:before (?:you|running|starting)|first,|prerequisite|back up|make sure|install|set ?up)\b",
    re.IGNORECASE,
)
_SET_UP_CODE = re.compile(
    r"^\s*(?:\$ )?(?:\w+ (?:install|add) |export \w+=|source \S+activate)", re.MULTILINE
)
_ESSENTIAL_TITLE = re.compile(
    r"\W*(?:step \w+\W+|\d+\W+)?(?:\w+ (?:and |& )?)?(?:pre-?requisites?|set[ -]?up|install(?:ation)?|requirements"
    r"|before you \w+|safety|warnings?|cautions?)(?: (?:and|&) \w+| notes| rules| first)?\W*",
    re.IGNORECASE,
)
_FENCE = re.compile(r"^[ \t>]*(?:[-*] |\d+\. )?```[^`\n]*$", re.MULTILINE)


@dataclass(frozen=True)
class Needs:
    """`local` gives, by position, the other units that must be shown with it. `essential` are the sections
    on set-up and safety, which go with any step or code of their file. `acts` marks steps and code.
    """

    local: list[tuple[int, ...]]
    essential: list[int]
    acts: list[bool]
    intro_warns: bool


@lru_cache(maxsize=256)
def needs(tree: Tree) -> Needs:
    units = tree.units
    local: list[tuple[int, ...]] = [() for _ in units]
    for above, children in enumerate(tree.below):
        leaves = [
            p for p in children if not tree.below[p] and units[p].kind not in ("section", "file", "script")
        ]
        warnings = [
            p for p in leaves if units[p].kind not in ("code", "item") and _WARNING.search(units[p].text)
        ]
        set_up = [p for p in leaves if _SET_UP.match(units[p].text) or _sets_up(units[p].text)]
        inherited = (*local[above], above) if above else ()
        for p in children:
            if units[p].file == units[above].file:
                # A long run of cautions is a topic of its own; a unit takes the nearest few.
                nearest = sorted(warnings[:200], key=lambda other: abs(other - p))[:4]
                local[p] = (*inherited, *nearest, *(other for other in set_up[:3] if other < p))
    for run in _fenced_runs(tree):
        together = {other for p in run for other in (p, *local[p])}
        for p in run:
            local[p] = tuple(together)
    essential = [
        p for p, unit in enumerate(units) if unit.kind == "section" and _ESSENTIAL_TITLE.fullmatch(unit.title)
    ]
    return Needs(
        local,
        essential,
        [unit.kind in ("step", "code") for unit in units],
        bool(_WARNING.search(units[0].text, tree.body)),
    )


def _sets_up(text: str) -> bool:
    return len(text) < 400 and bool(_SET_UP_CODE.search(text))


def _fenced_runs(tree: Tree) -> list[range]:
    """Units that a reader takes for one code block: Markdown ends a fence early where fences are nested."""
    odd = [
        p
        for p, unit in enumerate(tree.units)
        if unit.kind != "script" and "```" in unit.text and len(_FENCE.findall(unit.text)) % 2
    ]
    pairs = zip(odd[::2], odd[1::2], strict=False)
    return [range(a, b + 1) for a, b in pairs if tree.units[a].file == tree.units[b].file]
