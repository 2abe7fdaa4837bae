"""The vision transformer space, built from torch modules as a user's space would be."""
