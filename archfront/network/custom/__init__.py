"""Users' torch modules as layers: making them, and finding what they cost."""
