"""Train networks by gradient descent, fit linear heads, and measure accuracy on images."""
