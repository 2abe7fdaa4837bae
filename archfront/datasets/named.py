"""Load a public data set by name: CIFAR-10, CIFAR-100, Fashion-MNIST or digits."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from archfront.common.cache import cache_folder
from archfront.common.errors import InputError
from archfront.datasets.images import Data, Images
from archfront.datasets.listings.contents import short_digest
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.splitting import TEST_SHARE

TORCHVISION = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "fashion-mnist": "FashionMNIST"}
NAMED = (*TORCHVISION, "digits")


class PublicData(Data):
    """A benchmark's small square images, which are arrays and have no file names."""

    def hold_out(self, share: float) -> tuple[Images, Images]:
        return self.train.split(share, self.seed)

    def default_preprocessing(self, size: int) -> Preprocessing:
        return Preprocessing(size=size, resize=size, fit="crop")


def load_named(name: str, seed: int) -> Data:
    """Load one of the `NAMED` data sets, downloading it if need be."""
    return _digits(seed) if name == "digits" else _torchvision(name, seed)


def _digits(seed: int) -> Data:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = _images((digits.images * 255 / 16).astype(np.uint8), digits.target)
    return PublicData(
        "digits", list("0123456789"), *images.split(TEST_SHARE, seed), seed, keeps_class={"mirror": False}
    )


def _torchvision(name: str, seed: int) -> Data:
    from torchvision import datasets

    kind, root = getattr(datasets, TORCHVISION[name]), cache_folder() / "datasets"
    try:
        parts = [kind(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot download {name} to {root} ({error}); give a folder of images") from error
    training, test = (_images(np.asarray(part.data), np.asarray(part.targets)) for part in parts)
    return PublicData(name, list(parts[0].classes), training, test, seed)


def _images(pixels: NDArray[np.uint8], labels: NDArray[np.int64]) -> Images:
    digests = [short_digest(hashlib.sha256(image.tobytes()).digest()) for image in pixels]
    return Images(pixels, labels, digests=np.array(digests))
