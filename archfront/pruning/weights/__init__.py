"""Weights for the networks inside timm models: cut, repaired, given a ridge head and fine-tuned."""
