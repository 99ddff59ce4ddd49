"""A sieve says of some texts that a word is surely not in them, or that it may be.

It is a Bloom filter of each three and four bytes within their words, so it finds part of a word, in any script.
Sieves are stored: to change how one is made, or what `matching.readings` yields, needs a migration that deletes them.
"""

from collections.abc import Iterable
from typing import Any

NONE = b""  # it lets every word pass

_GRAM_BYTES = (3, 4)  # three serve short words, and four tell longer ones apart
_BITS_FOR_A_GRAM = 3
_HASH_BITS = 20  # this bounds a sieve's size
_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing
_SPACE = ord(" ")


def sieve(texts: Iterable[str]) -> bytes:
    import numpy  # here, since it would slow every start

    hashes = _hashes(texts)
    size = len(hashes) * _BITS_FOR_A_GRAM // 8 + 1
    bits = numpy.zeros(8 * size, bool)
    bits[hashes % len(bits)] = True
    return numpy.packbits(bits, bitorder="little").tobytes()


class Probe:
    """The words of a search, ready to be tried on many sieves."""

    def __init__(self, words: Iterable[str]) -> None:
        self._hashes: list[int] = _hashes(words).tolist()

    def passes(self, bits: bytes) -> bool:
        if bits == NONE:
            return True
        places = (divmod(hashed % (8 * len(bits)), 8) for hashed in self._hashes)
        return all(bits[byte] >> bit & 1 for byte, bit in places)


def _hashes(texts: Iterable[str]) -> Any:
    """Returns an array of the distinct hashes of each few bytes that have no space among them."""
    import numpy

    is_seen = numpy.zeros(1 << _HASH_BITS, bool)
    for text in texts:
        letters = numpy.frombuffer(text.casefold().encode(errors="surrogatepass"), numpy.uint8)
        grams: Any = numpy.zeros(len(letters), numpy.uint32)
        is_in_a_word = numpy.ones(len(letters), bool)
        for length in range(1, max(_GRAM_BYTES) + 1):
            last = letters[length - 1 :]
            grams = grams[: len(last)] << 8 | last
            is_in_a_word = is_in_a_word[: len(last)] & (last > _SPACE)
            if length in _GRAM_BYTES:
                is_seen[grams[is_in_a_word] * _MULTIPLIER >> (32 - _HASH_BITS)] = True
    return numpy.flatnonzero(is_seen)
