"""What a lesson may take from tasks. Names, numbers and addresses that belong to one task stay there."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from skillgraph.evolve.episodes import Episode
from skillgraph.index.terms import term, terms, words

_EDGES = "\"'“”‘’`()[]{}<>.,;:!?*"
_ORDINARY = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_SENTENCE_END = re.compile(r"[.!?:]\W*\Z")
_COMMON = 3  # tasks that must open a sentence with a word, or shout it, before it counts as no name


class _Word(NamedTuple):
    """`typed` has its punctuation and `bare` has not. `opens` says that it begins a sentence."""

    typed: str
    bare: str
    opens: bool

    @property
    def identifies(self) -> bool:
        """Whether it has the look of a name, a number or an address."""
        if not _ORDINARY.fullmatch(self.bare):
            return any(map(str.isalnum, self.bare))
        return not self.bare.islower() and not self.opens and any(map(term, words(self.bare)))


def _read(text: str) -> Iterator[_Word]:
    for line in text.splitlines():
        opens = True
        for typed in line.split():
            yield _Word(typed, typed.strip(_EDGES), opens)
            opens = bool(_SENTENCE_END.search(typed))


class Privacy:
    """Counts who uses which word, over the tasks that a writer sees. `public` is text from the library."""

    def __init__(self, episodes: Sequence[Episode], public: Iterable[str]) -> None:
        self._public = {word.bare for text in public for word in _read(text)}
        self._asked, self._anywhere = Counter[str](), Counter[str]()
        self._identifying: set[str] = set()
        self._stems = Counter(_lower_stems(self._public) * 2)
        for episode in episodes:
            self._stems.update(_lower_stems(word.bare for word in _read(episode.text)))
            texts = episode.text, episode.feedback, episode.trace, episode.output
            found = [word for text in texts for word in _read(text)]
            self._asked.update({word.bare for word in _read(episode.text)})
            self._anywhere.update({part for word in found for part in _parts(word.bare)})
            self._identifying |= {word.bare.lower() for word in found if word.identifies}

    def request(self, text: str) -> str:
        """A task's text, less every word that could point to the task or to whoever set it."""
        return " ".join(word.typed for word in _read(text) if self._is_common(word))

    def _is_common(self, word: _Word) -> bool:
        lower = word.bare.lower()
        if not _ORDINARY.fullmatch(word.bare):
            return False
        if not any(map(term, words(lower))):
            return True
        if word.bare == lower and all(self._stems[stem] > 1 for stem in terms(lower)):
            return True
        if lower in self._public or self._asked[lower] > 1:
            return not word.identifies or self._asked[lower] >= _COMMON
        return (word.opens or word.bare.isupper()) and self._asked[word.bare] >= _COMMON

    def shared(self, text: str) -> str:
        """Feedback or a trace, less every word that comes with one task alone."""
        kept = (word for word in _read(text) if not any(map(self._is_own, _parts(word.bare))))
        return " ".join(word.typed for word in kept)

    def _is_own(self, part: str) -> bool:
        return self._anywhere[part] == 1 and part not in self._public and any(map(term, words(part)))

    def copies(self, text: str, old: str = "") -> bool:
        """Whether `text` holds a name, number or address of one task, which `old` did not hold."""
        had = {part for word in _read(old) for part in _parts(word.bare)}
        found = {part for word in _read(text) for part in _parts(word.bare)} - had
        return any(part in self._identifying and self._is_own(part) and len(part) > 1 for part in found)


def _lower_stems(typed: Iterable[str]) -> list[int]:
    return list({stem for word in typed if word.islower() for stem in terms(word)})


def _parts(bare: str) -> set[str]:
    """A word as a whole, and its pieces, so that `id=7` and `Ada's` give away no more than `7` and `Ada`."""
    return {bare.lower(), *words(bare)} - {""}
