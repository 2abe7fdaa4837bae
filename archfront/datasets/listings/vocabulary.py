"""Tell from its name whether a folder is a class, a batch of a class's images, or neither."""

import re
from collections.abc import Collection

from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.listing import SPLIT_WORDS, split_named

_UNLABELLED = {
    *("nolabel", "nolabels", "unlabeled", "unlabelled", "notlabeled", "notlabelled", "unannotated"),
    *("tolabel", "tosort"),
}
_SPLITS = {word for words in SPLIT_WORDS.values() for word in words}
_CONTAINERS = {
    *("image", "images", "img", "imgs", "jpegimages", "data", "dataset", "datasets", "example", "examples", "sample"),
    *("samples", "doc", "docs", "assets", "readme", "results", "output", "outputs", "demo", "preview", "previews"),
    *("thumbnails", "thumbs", "annotations", "src", "backup", "tmp", "plots", "notebooks", "unsorted"),
}
"""Words for a place where images are kept, whatever they show."""
_VERSIONS = {
    *("raw", "original", "originals", "processed", "augmented", "aug", "resized", "cropped", "crops", "all", "full"),
    *("new", "old", "more", "extra", "additional", "my", "set", "part", "jpg", "jpeg", "png", "photo", "photos"),
    *("pictures", "pics", "files", "copy", "of", "for", "and", "from", "v"),
}
"""Words that may qualify a container. Alone they can be classes, as `raw` is beside `ripe`."""
_PORTIONS = {"batch", "session", "fold", "shard", "chunk"}
_SOURCES = _PORTIONS | {
    *("object", "obj", "item", "instance", "specimen", "subject", "patient", "case", "lot", "run", "take", "shoot"),
    *("video", "clip", "seq", "sequence", "scan", "slide", "site", "cam", "day", "week", "round", "visit", "upload"),
}
"""Words that begin the name of a batch, whatever follows."""
_CIRCUMSTANCES = {
    *("camera", "phone", "web", "google", "bing", "flickr", "download", "downloads", "downloaded", "scraped", "dcim"),
    *("morning", "noon", "afternoon", "evening", "night", "front", "back", "side", "top", "bottom", "left", "right"),
    *("view", "first", "second", "third", "one", "two", "three", "misc", "frame", "frames", "dsc", "screenshot"),
    *("rotated", "flipped", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "january"),
    *("february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december"),
    *("jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "oct", "nov", "dec"),
}
_INCIDENTAL = _SPLITS | _CONTAINERS | _VERSIONS | _SOURCES | _CIRCUMSTANCES
_NUMBERED_KINDS = {"class", "category", "label", "character", "char", "digit", "species", "type", "grade", "stage"}
_DATE = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_CODE = re.compile(r"(?<![^\W_])(?=[a-z]*\d)([0-9a-f]+|([a-z]{0,2}\d+)+[a-z]{0,2})(?![^\W_])", re.IGNORECASE)
"""A number, a hash, or an identifier such as `P07b`."""


def words_of(name: str) -> list[str]:
    """Return the words of a name such as `Validation_Images2` or `JPEGImages`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", comparable(name))
    return re.findall(r"[^\W\d_]+", spaced.lower())


def is_unlabelled(name: str) -> bool:
    """Tell whether a folder or a cell stands for images that have no class yet, as CVAT's `no_label` does."""
    return "".join(word for word in words_of(name) if word not in _CONTAINERS) in _UNLABELLED


def is_split_name(name: str) -> bool:
    """Tell whether a name is that of a split and nothing more, as `val2017` is and `test_tube` is not."""
    return len(words_of(name)) == 1 and split_named(name) is not None and "." not in name


def is_no_class(name: str) -> bool:
    """Tell whether a name says how images are kept, and not what they show: `IMAGES`, `batch_2`, `test`."""
    words = set(words_of(name))
    if words and words <= _CONTAINERS | _PORTIONS | _VERSIONS | _SPLITS and words & (_CONTAINERS | _PORTIONS):
        return True
    return "readme" in words or (is_split_name(name) and words != {"train"})


def is_collection(name: str) -> bool:
    """Tell whether a name is like `more_photos`. Beside `drawings` it would be a class, but not beside its like."""
    words = set(words_of(name))
    return words <= _VERSIONS and not words.isdisjoint(("photos", "pictures", "pics", "files"))


def is_numbered_only(name: str) -> bool:
    """Tell whether a name is a small bare number, which may count classes as well as batches."""
    return name.isdecimal() and len(name) < 4


def kind_of(name: str, parent: str = "") -> str | None:
    """Return what a name says of its images beyond what `parent` does, or None if it only tells batches apart."""
    words = words_of(_CODE.sub(" ", name))
    is_numbered = any(map(str.isdigit, name))
    if WORDNET_ID.search(name) or (is_numbered and not _NUMBERED_KINDS.isdisjoint(words)):
        return name
    own = [word for word in words if word not in words_of(parent)]
    if _DATE.search(name) or not _PORTIONS.isdisjoint(own) or (own and own[0] in _SOURCES):
        return None
    telling = [word for word in own if word not in _INCIDENTAL]
    # A letter alone may be a class. After another word, as in `set_a`, it only counts.
    if len(words) > 1 or is_numbered:
        telling = [word for word in telling if len(word) > 1 or not word.isascii()]
    return " ".join(telling) or (None if own or is_numbered else name)


def are_kinds(names: Collection[str], parent: str) -> bool:
    """Tell whether folders that lie side by side are named as different kinds of thing."""
    return len({kind_of(name, parent) for name in names} - {None}) > 1
