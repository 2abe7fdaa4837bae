"""The search inside pretrained timm models: its space, its weights and its strategy."""
