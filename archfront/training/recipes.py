"""How a network is trained."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from archfront.common.errors import unknown_name
from archfront.common.files import read_toml, validated
from archfront.common.folders import user_path


class Recipe(BaseModel):
    """The defaults are the short recipe for small data sets."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(default=10, ge=0)
    batch_size: int = Field(default=64, ge=2)
    """Over all processes together."""
    optimizer: Literal["adamw", "momentum", "nesterov"] = "adamw"
    learning_rate: float = Field(default=2e-3, gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.05, ge=0)
    decays_norms: bool = False
    """Whether weight decay also applies to batch norm and biases."""
    epoch_decay: float | None = Field(default=None, gt=0, le=1)
    """The learning rate's factor after each epoch. Without it the rate warms up and then follows a cosine."""
    clip_norm: float | None = Field(default=None, gt=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    auxiliary_weight: float = Field(default=0.4, ge=0)
    smallest_crop: float = Field(default=0.6, gt=0, le=1)
    color_jitter: tuple[float, float, float, float] | None = None
    """Brightness, contrast, saturation and hue."""

    @property
    def key(self) -> str:
        """Checkpoints are named by it, so its spelling must not change."""
        return (
            f"Recipe(epochs={self.epochs}, batch_size={self.batch_size}, optimizer='{self.optimizer}', "
            f"learning_rate={self.learning_rate}, momentum={self.momentum}, weight_decay={self.weight_decay}, "
            f"decays_norms={self.decays_norms}, epoch_decay={self.epoch_decay}, clip_norm={self.clip_norm}, "
            f"label_smoothing={self.label_smoothing}, auxiliary_weight={self.auxiliary_weight}, "
            f"smallest_crop={self.smallest_crop}, color_jitter={self.color_jitter})"
        )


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
    """A recipe by name, or from a TOML file of the fields that differ from `short`."""
    if name not in RECIPES and not name.endswith(".toml"):
        raise unknown_name("recipe", name, [*RECIPES, "FILE.toml"])
    fields = RECIPES[name].model_dump() if name in RECIPES else read_toml(user_path(name))
    return validated(Recipe, fields | {field: value for field, value in changes.items() if value is not None})


def default_recipe(*, pretrained: bool, epochs: int | None) -> Recipe:
    return load_recipe(default_recipe_name(pretrained=pretrained), epochs=epochs)


def default_recipe_name(*, pretrained: bool) -> str:
    return "fine-tune" if pretrained else "short"
