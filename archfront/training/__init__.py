"""Gradient descent, and accuracy on images."""
