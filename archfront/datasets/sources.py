"""Load a data set: a folder of images, a table or list of them, or a public one by name."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from archfront.common.errors import InputError, unknown_name
from archfront.datasets.imagenet import are_imagenet_ids
from archfront.datasets.imagenet_labels import with_wordnet_ids
from archfront.datasets.images import SPLIT_RULE, Data, SplitRule
from archfront.datasets.listings.assembly import assemble, split_notes, without_faulty
from archfront.datasets.listings.contents import copies_across_splits, fingerprint, sample_files
from archfront.datasets.listings.label_lists import LIST_SUFFIXES
from archfront.datasets.listings.layouts import list_images
from archfront.datasets.listings.shuffled_layout import list_for_shuffling
from archfront.datasets.named import NAMED, load_named
from archfront.datasets.notes import log_notes


def load_data(
    source: str | Path,
    seed: int = 0,
    split_rule: SplitRule = SPLIT_RULE,
    *,
    imagenet: bool | None = None,
    quiet: bool = False,
) -> Data:
    """Load and split a data set.

    `imagenet` says whether the labels are ImageNet's classes; None leaves that to the data. Unless `quiet`, a
    summary of the warnings is logged.
    """
    if split_rule not in get_args(SplitRule):
        raise unknown_name("split rule", split_rule, get_args(SplitRule))
    path = Path(source).absolute()
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in LIST_SUFFIXES)):
        if str(source) not in NAMED:
            raise InputError(f"--data {source} is neither a folder, a file of labels nor one of {', '.join(NAMED)}")
        if imagenet:
            raise InputError(f"--imagenet has no use here: {source} has classes of its own")
        data = load_named(str(source), seed)
        return replace(data, fingerprint=fingerprint(data, {}))

    if split_rule == "shuffled" and path.is_dir():
        listing = list_for_shuffling(path)
    else:
        listing = list_images(path, joins_lists=split_rule == SPLIT_RULE)
    samples = sample_files([file for labels in listing.splits.values() for file in labels])
    if split_rule != "shuffled":
        listing = without_faulty(listing, samples)
    # Runs that began under an earlier rule took numbers for classes of their own.
    if imagenet is None and split_rule != SPLIT_RULE and not are_imagenet_ids(listing.classes):
        imagenet = False
    relabelled = with_wordnet_ids(listing, imagenet)
    data = assemble(str(path), relabelled or listing, samples, seed, split_rule, is_imagenet=bool(relabelled))
    notes = [*copies_across_splits(data, samples), *split_notes(data, listing), *listing.notes]
    if not quiet:
        log_notes(notes)
    return replace(data, warnings=tuple(map(str, notes)), fingerprint=fingerprint(data, samples))
