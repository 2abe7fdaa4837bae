"""Make one class of labels that differ only in how they are spelt."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.listing import Listing
from archfront.datasets.notes import Note


def with_one_spelling(listing: Listing, known: Collection[str]) -> Listing:
    """Spell each class as `known` does, or else as most of its images do, with composed accents."""
    counts = Counter(comparable(name) for labels in listing.splits.values() for name in labels.values())
    usual: dict[str, str] = {}
    for name in (*known, *sorted(counts, key=lambda each: (-counts[each], each))):
        usual.setdefault(_key(name), name)
    spelt = {name: name if name in known else usual[_key(name)] for name in listing.classes}
    changed = sorted((name, new) for name, new in spelt.items() if comparable(name) != comparable(new))
    notes = [Note("read as another spelling of a class", f"{name!r} as {new!r}") for name, new in changed]
    return replace(listing.relabelled(lambda _, name: spelt[name]), notes=listing.notes + notes)


def _key(name: str) -> str:
    plain = re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(comparable(name).split()))
    # Case tells short classes apart, as in `A` and `a`, or the genotypes `Aa` and `aa`.
    return re.sub(r"[^\W\d_]{3,}", lambda word: word[0].casefold(), plain)
