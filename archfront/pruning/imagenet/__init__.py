"""timm models that are pruned and resized for ImageNet itself, and keep their classifiers."""
