"""The search loop, variation, selectors and hypervolume. Every objective here is minimised."""
