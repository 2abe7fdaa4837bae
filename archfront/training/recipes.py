"""Training recipes: the hyperparameters of the training loop."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from archfront.common.errors import unknown_name
from archfront.common.files import read_toml, validated
from archfront.common.folders import user_path


class Recipe(BaseModel):
    """The hyperparameters of a training. The defaults are the recipe `short`, for small data sets."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(default=10, ge=0)
    batch_size: int = Field(default=64, ge=2)
    """The batch size of all processes together."""
    optimizer: Literal["adamw", "momentum", "nesterov"] = "adamw"
    learning_rate: float = Field(default=2e-3, gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.05, ge=0)
    decays_norms: bool = False
    """Whether weight decay also applies to batch norm and biases."""
    epoch_decay: float | None = Field(default=None, gt=0, le=1)
    """The factor on the learning rate after each epoch, or None for a warm-up and a cosine schedule."""
    clip_norm: float | None = Field(default=None, gt=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    auxiliary_weight: float = Field(default=0.4, ge=0)
    smallest_crop: float = Field(default=0.6, gt=0, le=1)
    """The smallest share of an image's area that a random crop keeps."""
    color_jitter: tuple[float, float, float, float] | None = None
    """The jitter of brightness, contrast, saturation and hue."""


RECIPES = {
    "short": Recipe(),
    "fine-tune": Recipe(learning_rate=5e-4),
    "darts-imagenet": Recipe(
        epochs=250,
        batch_size=128,
        optimizer="momentum",
        learning_rate=0.1,
        weight_decay=3e-5,
        decays_norms=True,
        epoch_decay=0.97,
        clip_norm=5,
        smallest_crop=0.08,
        color_jitter=(0.4, 0.4, 0.4, 0.2),
    ),
}


def load_recipe(name: str, **changes: Any) -> Recipe:
    """Return a recipe by name, or from a TOML file of the fields that differ from `short`.

    Those `changes` that are not None override its fields.
    """
    if name not in RECIPES and not name.endswith(".toml"):
        raise unknown_name("recipe", name, [*RECIPES, "FILE.toml"])
    fields = RECIPES[name].model_dump() if name in RECIPES else read_toml(user_path(name))
    return validated(Recipe, fields | {field: value for field, value in changes.items() if value is not None})


def default_recipe(*, pretrained: bool, epochs: int | None) -> Recipe:
    """Return the recipe for a network that is or is not pretrained."""
    return load_recipe(default_recipe_name(pretrained=pretrained), epochs=epochs)


def default_recipe_name(*, pretrained: bool) -> str:
    """Return the name of the recipe for a network that is or is not pretrained."""
    return "fine-tune" if pretrained else "short"
