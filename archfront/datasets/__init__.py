"""Labelled images, their splits and their preprocessing."""
