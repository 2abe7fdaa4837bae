"""Load a data set: a folder of images, a table of them, or a public one by name."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from archfront.common.errors import InputError, unknown_name
from archfront.datasets.images import Data, SplitRule
from archfront.datasets.listings.assembly import assemble, split_notes, without_faulty
from archfront.datasets.listings.contents import copies_across_splits, fingerprint, sample_files
from archfront.datasets.listings.label_tables import TABLE_SUFFIXES
from archfront.datasets.listings.layouts import list_images
from archfront.datasets.listings.shuffled_layout import list_for_shuffling
from archfront.datasets.named import NAMED, load_named
from archfront.datasets.notes import log_notes


def load_data(source: str | Path, seed: int = 0, split_rule: SplitRule = "by-name", *, quiet: bool = False) -> Data:
    """`shuffled` is for runs that were stored with it. Unless `quiet`, a summary of the warnings is logged."""
    if split_rule not in get_args(SplitRule):
        raise unknown_name("split rule", split_rule, get_args(SplitRule))
    path = Path(source).absolute()
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in TABLE_SUFFIXES)):
        if str(source) not in NAMED:
            raise InputError(f"--data {source} is neither a folder, a CSV of labels nor one of {', '.join(NAMED)}")
        data = load_named(str(source), seed)
        return replace(data, fingerprint=fingerprint(data, {}))

    listing = list_for_shuffling(path) if split_rule == "shuffled" and path.is_dir() else list_images(path)
    samples = sample_files([file for labels in listing.splits.values() for file in labels])
    if split_rule == "by-name":
        listing = without_faulty(listing, samples)
    data = assemble(str(path), listing, seed, split_rule)
    notes = [*copies_across_splits(data, samples), *split_notes(data, listing), *listing.notes]
    if not quiet:
        log_notes(notes)
    return replace(data, warnings=tuple(map(str, notes)), fingerprint=fingerprint(data, samples))
