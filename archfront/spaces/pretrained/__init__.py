"""The networks inside pretrained timm models."""
