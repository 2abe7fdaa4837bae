"""From settings to a space with its objectives, limits and scale."""
