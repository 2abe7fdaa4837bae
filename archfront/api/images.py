"""`data` and `predict`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pydantic import Field, SkipValidation

from archfront.api.command import command
from archfront.common.errors import InputError
from archfront.common.files import replacing
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.problem.option_types import AnyPath, OptionalPath, Options, Parsed, flag
from archfront.problem.options import ReadingOptions, SeedOption

if TYPE_CHECKING:
    import pandas

    from archfront.deploy.predict import ImageSource


class DataOptions(SeedOption, ReadingOptions):
    """The options of `data`."""

    folder: AnyPath = Field(kw_only=False, description="A folder of images, or a CSV or list of files and labels.")
    files: bool = flag("List every image with its class, split and group.", default=False)
    sheet: OptionalPath = flag(
        "Draw the groups of repeated shots into this new PNG file, to check them by eye.", "FILE"
    )


@command(DataOptions)
def data(options: DataOptions) -> "pandas.DataFrame":
    """Show what is understood of a folder: classes, splits, skipped files and duplicates.

    Returns:
        The counts of each class in `train`, `validation` and `test`; with `files`, each image's class and split.

    Example:
        >>> archfront.data("photos", files=True)
    """
    import pandas

    from archfront.datasets.notes import log_notes
    from archfront.datasets.sources import load_data
    from archfront.datasets.survey import check_pixels, class_counts, describe_groups, file_splits, group_sheet

    found = load_data(user_path(options.folder), options.seed, imagenet=options.imagenet, reading=options.reading)
    log_notes(check_pixels(found))
    if groups := describe_groups(found):
        log.info("%s", groups)
    if options.sheet:
        if options.sheet.exists():
            raise InputError(f"{options.sheet} would be overwritten; choose another --sheet")
        with replacing(options.sheet) as scratch:
            group_sheet(found).save(scratch, "PNG")
    return pandas.DataFrame(file_splits(found) if options.files else class_counts(found))


class PredictOptions(Options):
    """The options of `predict`."""

    model: AnyPath = Field(
        kw_only=False, description="A winner's or an export's network file, with its card beside it."
    )
    images: Parsed["ImageSource | Iterable[ImageSource]", SkipValidation[list[Any]]] = Field(
        kw_only=False, description="Images, or folders of them."
    )
    all: bool = flag("Add a column `probability:CLASS` for every class.", default=False)


@command(PredictOptions)
def predict(options: PredictOptions) -> "pandas.DataFrame":
    """Classify images with a trained network.

    Notes:
        `images` may also be PIL images or arrays.

    Returns:
        A row for each image, with its `file`, `class`, `probability` and whether it is `known`.

    Example:
        >>> archfront.predict("run/winners/winner-1.onnx", ["cat.jpg", "more-photos"])
    """
    import pandas

    from archfront.deploy.predict import predict_table

    return pandas.DataFrame(predict_table(user_path(options.model), options.images, all_classes=options.all))
