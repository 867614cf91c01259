"""Text as terms: stemmed words, less those that carry no topic."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer

# Chinese and Japanese have no spaces, so each character is a word, and pairs of words do the rest.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_IDEOGRAPHS}]+|[{_IDEOGRAPHS}]")
_BREAKS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_FUNCTION_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by can could d
    did do does doing don each either else few for from had has have having he her here him his how i if in
    into is it its just let ll m may me might more most much must my need needs no nor not now of on once only
    or other our please re s same shall she should so some such t than that the their them then there these
    they this those through to too until us ve very want was we were what when where whether which while who
    whom why will with would you your
"""
_STOP = frozenset(_FUNCTION_WORDS.split())
_LOCAL = threading.local()


def _split(text: str) -> list[str]:
    """In lower case, and at ASCII marks only, which leaves other scripts whole."""
    return text.lower().encode().translate(_BREAKS).decode().split()


def words(text: str) -> list[str]:
    if text.isascii():
        return _split(text)
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def keywords(text: str) -> list[str]:
    """The words that carry a topic, each once."""
    found = dict.fromkeys(_split(text))
    return [word for word in found if word not in _STOP and not word.isdigit()]


def key(text: str) -> int:
    """A 64-bit hash, which stands for a term or a name in a snapshot's sorted arrays."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


@lru_cache(maxsize=50_000)
def term(word: str) -> int:
    """The key of a word's stem, or 0 for a word that carries no topic."""
    if word in _STOP or len(word) > 40:
        return 0
    if not hasattr(_LOCAL, "stemmer"):
        _LOCAL.stemmer = Stemmer("english", 0)  # not safe across threads
    return key(_LOCAL.stemmer.stemWord(word))


def terms(text: str) -> list[int]:
    return [found for found in map(term, words(text)) if found]


def keys(values: Iterable[int]) -> NDArray[np.uint64]:
    return np.fromiter(values, np.uint64)
