"""Detect how a folder labels its images (class folders, tables, lists or file names), and list them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.imagenet import are_imagenet_ids
from archfront.datasets.listings.choices import BY_NAME, FOLDER_LEVEL, offer
from archfront.datasets.listings.class_folders import ignored_entries, list_class_folders, split_folders
from archfront.datasets.listings.class_levels import UnclearFolders, with_real_classes
from archfront.datasets.listings.exclusion import Exclusion
from archfront.datasets.listings.file_names import evident_name_classes, list_by_name, list_by_wordnet_id
from archfront.datasets.listings.image_index import folder_split
from archfront.datasets.listings.label_lists import MOST_LISTS, find_lists, list_from_lists
from archfront.datasets.listings.label_tables import NO_CLASS_COLUMN, find_tables, list_tables, table_groups
from archfront.datasets.listings.listing import NOT_USED, Listing, UnclearLabels, split_named
from archfront.datasets.listings.masks import without_masks
from archfront.datasets.listings.spellings import with_one_spelling
from archfront.datasets.listings.tree import Folder, read_tree
from archfront.datasets.listings.vocabulary import are_kinds
from archfront.datasets.notes import Note, first_few, summaries
from archfront.datasets.reading import AS_FOUND, Reading

CAUSES_SHOWN = 3


def list_images(source: Path, reading: Reading = AS_FOUND, known: Collection[str] = ()) -> Listing:
    """List the labelled images of a folder, or those that a table or a list names.

    `known` has the classes of a network that is to be tested. They settle which folders are classes.
    """
    if reading.label_column:
        if reading.label_column == reading.group:
            raise InputError(f"--label-column and --group both name {reading.group!r}; a class cannot be one object")
        reading = reading._replace(is_literal=False)
    exclusion = Exclusion(reading.exclude, source if source.is_dir() else source.parent)
    tree, masks = _read_images(exclusion, reading)
    try:
        listing = _list_tree(tree, reading, known) if source.is_dir() else _list_file(source, tree, reading)
    except InputError as error:
        raise _with_causes(str(error), exclusion.notes()) from error
    listing = exclusion.applied_to(listing)
    if not listing.splits:
        raise _with_causes(f"{source} has no labelled images left", listing.notes)
    if not reading.is_literal:
        listing = with_one_spelling(listing, known)
    groups = _groups(source, tree, reading) if reading.group not in (None, "none") else {}
    # The columns that an unused table offers belong in a refusal, and are too long for a warning.
    notes = [
        Note(NOT_USED, note.subject.partition(". Give")[0]) if note.problem == NO_CLASS_COLUMN else note
        for note in listing.notes
    ]
    return replace(listing, notes=[*exclusion.notes(), *masks, *notes], groups=groups)


def with_listed_splits(listing: Listing, source: Path, reading: Reading) -> Listing:
    """Add the splits that only a list labels, as Tiny ImageNet's validation split is."""
    if not listing.unlabelled:
        return listing
    exclusion = Exclusion(reading.exclude, source)
    tree, _ = _read_images(exclusion, reading)
    # Beside class folders of other names, a list's numbers could stand for any of them.
    takes_numbers = are_imagenet_ids(listing.classes)
    splits, notes = dict(listing.splits), listing.notes
    for folder in listing.unlabelled:
        split = str(split_named(folder.name))
        paths = [path for path in find_lists(tree) if folder in path.parents or split_named(path.stem) == split]
        listed = exclusion.applied_to(list_from_lists(tree, paths, reading._replace(label_column=None)))
        labels = {file: name for own in listed.splits.values() for file, name in own.items()}
        labels = {file: name for file, name in labels.items() if folder in Path(file).parents}
        if labels and (takes_numbers or set(labels.values()) <= listing.classes):
            splits[split] = labels
            notes = [note for note in notes if note.subject != str(folder)]
        notes = notes + listed.notes
    return replace(listing, splits=splits, notes=notes, unlabelled=[])


def _read_images(exclusion: Exclusion, reading: Reading) -> tuple[Folder, list[Note]]:
    """Read the tree of files without what is excluded and without masks, and return notes on those."""
    tree = exclusion.pruned(read_tree(exclusion.root))
    return (tree, []) if reading.is_literal else without_masks(tree)


def _groups(source: Path, tree: Folder, reading: Reading) -> dict[str, str]:
    found = (find_tables([folder], reading) for folder in tree.walk())
    tables = [path for own in found if len(own) <= MOST_LISTS for path in own] if source.is_dir() else [source]
    return table_groups(tree, tables, reading)


def _list_tree(tree: Folder, reading: Reading, known: Collection[str]) -> Listing:
    try:
        listing = _list_folder(tree, tree.all_unreadable(), reading, known)
    except UnclearLabels:
        raise
    except InputError as error:
        flat, is_unclear = _list_flat(tree, reading), isinstance(error, UnclearFolders)
        # Where there are folders that may be classes, a list of a few images does not settle it.
        if flat.splits and (not is_unclear or 2 * len(flat.files) > len(tree.all_images())):
            return flat
        if is_unclear and flat.splits:
            raise
        refusal = str(error) if is_unclear else str(error) + _offer_of_names(tree, reading)
        # A table that was refused has been tried as a list too, which tells nothing new.
        causes = [
            note for note in flat.notes if f"{note.subject.partition(', line')[0]} has no column of" not in refusal
        ]
        raise _with_causes(refusal, causes) from error
    if len(listing.classes) < 2 and not are_imagenet_ids(listing.classes) and not listing.classes <= set(known):
        # What looked like one class is the folder in which all the images lie.
        if (flat := _list_flat(tree, reading)).splits:
            return flat
        names = _offer_of_names(tree, reading)
        tables = [note for note in listing.notes if note.problem == NO_CLASS_COLUMN]
        if names or tables or find_lists(tree) or any(note.problem == NOT_USED for note in listing.notes):
            refusal = f"{tree.path} has one class, {min(listing.classes)!r}, and no text file in it labels the images"
            raise _with_causes(refusal + names, tables or flat.notes or listing.notes)
    return listing


def _list_file(source: Path, tree: Folder, reading: Reading) -> Listing:
    as_table = list_tables(tree, [source], reading, defer_to_folders=False)
    listing = as_table if as_table.splits else list_from_lists(tree, [source], reading)
    if not listing.splits:
        columns = [note for note in as_table.notes if note.problem == NO_CLASS_COLUMN]
        raise _with_causes(f"{source} gives no image a class", columns or listing.notes or as_table.notes)
    return replace(listing, notes=listing.notes + tree.all_unreadable())


def _list_flat(tree: Folder, reading: Reading) -> Listing:
    """Label images that are in no class folders, from lists or from their names."""
    if reading.label_column == BY_NAME:
        listing = list_by_name(tree)
    elif FOLDER_LEVEL.fullmatch(reading.label_column or ""):
        listing = Listing(tree.path)
    else:
        listing = list_from_lists(tree, find_lists(tree), reading)
        if not listing.splits and not reading.label_column and (named := list_by_wordnet_id(tree)).splits:
            listing = named
    return replace(listing, notes=listing.notes + tree.all_unreadable())


def _list_folder(folder: Folder, notes: list[Note], reading: Reading, known: Collection[str]) -> Listing:
    inner, choice = _wrapped(folder, reading), reading.label_column
    is_by_level = bool(FOLDER_LEVEL.fullmatch(choice or ""))
    beside = [folder, *(child for child in folder.children if child is not inner)]
    tables = [] if is_by_level else find_tables(beside, reading)
    listing = list_tables(folder, tables, reading, defer_to_folders=not choice) if tables else Listing(folder.path)
    if listing.splits:
        if not choice and not reading.is_literal:
            _require_most_images(listing, folder, tables)
        return replace(listing, notes=notes + listing.notes)
    unused = notes + listing.notes
    if inner:
        return _list_folder(inner, unused + ignored_entries(folder), reading, known)
    if choice and not is_by_level:
        what = "no file's name gives a class" if choice == BY_NAME else "no table of its images has that column"
        ways = "It takes a column's title, a level of folders such as folder:2, or name"
        raise _with_causes(f"--label-column {choice} does not fit {folder.path}: {what}. {ways}", unused)
    try:
        listing = list_class_folders(folder)
        listing = replace(listing, notes=unused + listing.notes)
        return listing if reading.is_literal else with_real_classes(listing, choice, known)
    except UnclearFolders as error:
        # A table that repeats the names of folders says which of them are the classes.
        if tables and (listing := list_tables(folder, tables, reading, defer_to_folders=False)).splits:
            _require_most_images(listing, folder, tables)
            return replace(listing, notes=notes + listing.notes)
        columns = [note for note in unused if note.problem == NO_CLASS_COLUMN]
        raise UnclearFolders(str(_with_causes(str(error), columns))) from error
    except InputError as error:
        raise _with_causes(str(error), unused) from error


def _require_most_images(listing: Listing, root: Folder, tables: list[Path]) -> None:
    """Refuse tables that label a few images beside what look like the class folders of many more."""
    labelled = set(listing.files)
    apart = [
        folder
        for folder in root.walk()
        if folder.images
        and labelled.isdisjoint(folder.images)
        and folder_split(f"{folder.path.relative_to(root.path).as_posix()}/") in (None, "train")
    ]
    count, names = sum(len(folder.images) for folder in apart), {folder.name for folder in apart}
    if count > len(labelled) and are_kinds(names, ""):
        raise UnclearLabels(
            f"{first_few([str(path) for path in tables])} labels {len(labelled):,} images, and {count:,} others lie in "
            f"folders such as {first_few(sorted(names))}. To use the table, give it in place of the folder, or give "
            "its column as --label-column. To use the folders, --exclude the table"
        )


def _wrapped(folder: Folder, reading: Reading) -> Folder | None:
    """Return the single subfolder that holds the whole data set, if there is one and it is not a split."""
    if len(folder.filled) != 1:
        return None
    inner = folder.filled[0]
    if split_named(inner.name) and len(split_folders(inner)) < 2:
        return None
    return inner if inner.filled or (find_tables([inner], reading) and not find_tables([folder], reading)) else None


def _offer_of_names(tree: Folder, reading: Reading) -> str:
    names = set() if reading.is_literal or reading.label_column == BY_NAME else evident_name_classes(tree.all_images())
    return f"\nThe names of the files may give the classes. {offer({BY_NAME: names})}" if names else ""


def _with_causes(message: str, notes: list[Note]) -> InputError:
    lines = [note.subject for note in notes if note.problem == NO_CLASS_COLUMN]
    lines += [str(note) for note in notes if note.problem == NOT_USED]
    lines += summaries(note for note in notes if note.problem not in (NO_CLASS_COLUMN, NOT_USED))
    return InputError("\n".join([message, *lines[:CAUSES_SHOWN]]))
