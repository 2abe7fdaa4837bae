"""Decide which level of folders gives the classes, or refuse with what each level would give."""

import glob
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from archfront.common.errors import InputError
from archfront.datasets.imagenet import are_imagenet_ids
from archfront.datasets.images import relative_name
from archfront.datasets.listings.choices import BY_NAME, counted, offer
from archfront.datasets.listings.class_folders import LOOSE
from archfront.datasets.listings.file_names import evident_name_classes, name_class
from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.listing import Listing
from archfront.datasets.listings.vocabulary import (
    are_kinds,
    is_collection,
    is_no_class,
    is_numbered_only,
    is_unlabelled,
    kind_of,
)
from archfront.datasets.notes import Note, first_few, skipped

FOLDERS_SHOWN, MOST = 8, 0.9

_Place = tuple[str, ...]
"""The folders above an image, from its outermost class folder inwards."""


class UnclearFolders(InputError):
    """The outermost folders may not be the classes."""


def with_real_classes(listing: Listing, level: str | None, known: Collection[str]) -> Listing:
    """Label class folders by `level`, or by the level that has `known` classes, or else check the outermost."""
    places, known = _places(listing), set(map(comparable, known))
    unlabelled = {place for place in set(places.values()) if any(is_unlabelled(n) and n not in known for n in place)}
    notes = [skipped(file, "its folder is for images with no label") for file in places if places[file] in unlabelled]
    places = {file: place for file, place in places.items() if place not in unlabelled}
    if not places:
        raise InputError(f"{listing.root} has only folders for images with no label")
    distinct = set(places.values())
    levels = _level_names(distinct)
    if level and level not in levels:
        raise InputError(f"{listing.root} has no folders as deep as {level}. {offer(_levels(distinct))}")
    if known and not level:
        level = next((each for each in levels if _classes_at(distinct, each) <= known), None)
    if not level and not are_imagenet_ids(listing.classes):
        if doubt := _doubt(listing, places):
            raise UnclearFolders(_refusal(listing, places, doubt))
        merged = sorted({above[0] for above, names in _subfolders(distinct).items() if len(names) > 1})
        notes += [Note("read as one class each, with all their subfolders", name) for name in merged]
    names = {place: _class_at(place, level or "folder:1") for place in distinct}
    relabelled = listing.relabelled(lambda file, _: names[places[file]] if file in places else None)
    return replace(relabelled, notes=listing.notes + notes)


def _places(listing: Listing) -> dict[str, _Place]:
    roots = {split: str(root) for split, root in listing.class_roots.items()}
    return {
        file: tuple(comparable(relative_name(file, roots[split])).split("/")[:-1])
        for split, labels in listing.splits.items()
        for file in labels
    }


def _class_at(place: _Place, level: str) -> str:
    """Return the class of an image at a level. One that lies less deep has its innermost folder."""
    named = [name for name in place if not is_no_class(name)] or list(place)
    match level.removeprefix("folder:"):
        case "all":
            return "/".join(named)
        case "last":
            return named[-1]
        case number:
            return place[: int(number)][-1]


def _level_names(places: Collection[_Place]) -> list[str]:
    return [f"folder:{level}" for level in (*range(1, max(map(len, places)) + 1), "last", "all")]


def _classes_at(places: Collection[_Place], level: str) -> set[str]:
    return {_class_at(place, level) for place in places}


def _levels(places: set[_Place]) -> dict[str, set[str]]:
    """Return the levels that are worth offering, each with its classes."""
    levels: dict[str, set[str]] = {}
    for level in _level_names(places):
        classes = _classes_at(places, level)
        is_new = classes not in levels.values()
        if level == "folder:all":
            is_new = all(len(classes) != len(other) for other in levels.values())
        if is_new and (len(classes) > 1 or not levels):
            levels[level] = classes
    return levels


def _subfolders(places: Collection[_Place]) -> dict[_Place, set[str]]:
    below = defaultdict(set)
    for place in places:
        for depth in range(1, len(place)):
            below[place[:depth]].add(place[depth])
    return below


def _doubt(listing: Listing, places: dict[str, _Place]) -> str | None:
    """Return why the outermost folders may not be the classes, if there is a reason."""
    counts = Counter(places.values())
    outermost = {place[0] for place in counts}
    if len(outermost) < 2:
        return None
    if odd := sorted(outermost if all(map(is_collection, outermost)) else filter(is_no_class, outermost)):
        return f"{first_few(odd)} {'is not named as a class' if len(odd) == 1 else 'are not named as classes'}"
    if (loose := sum(note.problem == LOOSE for note in listing.notes)) > len(places):
        return f"most of the images, {loose:,}, are in none of them"
    if nested := _with_classes_inside(listing, places):
        return f"the subfolders of {first_few(nested)} may be classes themselves"
    if _names_cross_folders(places):
        return "the names of the files give other classes, which every folder has"
    return None


def _with_classes_inside(listing: Listing, places: dict[str, _Place]) -> list[str]:
    """Return the folders whose subfolders are named as classes, and not as batches, sessions or objects."""
    trained = {places.get(file) for file in listing.splits.get("train", ())} - {None}
    scored = {places.get(file) for split, own in listing.splits.items() if split != "train" for file in own} - {None}
    # A class is in every split, while an object or a session is kept to one.
    if trained and 2 * len(scored - trained) > len(scored):
        return []
    counts = Counter(places.values())
    totals: Counter[_Place] = Counter()
    for place, count in counts.items():
        totals.update({place[:depth]: count for depth in range(1, len(place) + 1)})
    outermost, inner = _classes_at(counts, "folder:1"), {place[1] for place in counts if len(place) > 1}
    # Folders that are only numbered, such as patients, each hold some of the classes.
    are_numbered = not are_kinds(outermost, "")
    is_shared = are_numbered and len(inner) < len(outermost) and all(len(place) > 1 for place in counts)
    if is_shared and (are_kinds(inner, "") or inner == {"0", "1"}):
        return sorted(outermost)
    nested = []
    for above, names in _subfolders(counts).items():
        if len(names) < 2 or 2 * counts[above] > totals[above]:
            continue
        # Bare numbers count batches, unless they are the ten digits or their folder is nearly the whole set.
        is_whole_set = totals[above] >= MOST * len(places) and all(map(is_numbered_only, names))
        if are_kinds(names, above[-1]) or is_whole_set or names == set("0123456789"):
            nested.append("/".join(above))
    return sorted(nested)


def _names_cross_folders(places: dict[str, _Place]) -> bool:
    """Tell whether the files' names give as many classes as the folders do or more, each of them in every folder."""
    folders = {place[0] for place in places.values()}
    counts = Counter((name_class(file), place[0]) for file, place in places.items())
    spread = Counter(name for name, _ in counts)
    shared = {name for name, count in spread.items() if name and count == len(folders) and kind_of(name)}
    covered = sum(count for (name, _), count in counts.items() if name in shared)
    return len(set(map(kind_of, shared))) >= len(folders) and MOST * len(places) <= covered >= 2 * len(shared) * len(
        folders
    )


def _refusal(listing: Listing, places: dict[str, _Place], doubt: str) -> str:
    """Describe the folders, and the flags that settle what the classes are."""
    sizes, below = Counter(place[0] for place in places.values()), _subfolders(set(places.values()))
    lines = [f"the folders in {listing.root} may not be its classes: {doubt}. It has:"]
    for name, size in sizes.most_common(FOLDERS_SHOWN):
        inside = f", in {first_few(sorted(below[(name,)]))}" if (name,) in below else ""
        lines.append(f"  {name}: {counted(size, 'image', 'images')}{inside}")
    if len(sizes) > FOLDERS_SHOWN:
        lines.append(f"  and {len(sizes) - FOLDERS_SHOWN:,} more folders")
    names = evident_name_classes([*places, *(note.subject for note in listing.notes if note.problem == LOOSE)])
    largest, size = sizes.most_common(1)[0]
    levels = _levels(set(places.values()))
    if size >= MOST * len(places) and (largest,) in below and len(listing.splits) == 1:
        # The inner levels would mix the data set with what lies beside it.
        lines.append(f"If the data set is {listing.root / largest}, give that folder. Otherwise:")
        levels = {"folder:1": levels["folder:1"]}
    lines.append(offer(levels | ({BY_NAME: names} if names else {})))
    spare = min(sizes, key=lambda name: (sizes[name] >= MOST * len(places), not is_no_class(name), sizes[name], name))
    lines.append(f"Or leave out what is no part of the data set, as in --exclude {shlex.quote(glob.escape(spare))}")
    return "\n".join(lines)
