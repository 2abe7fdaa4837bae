"""Take a network to a device: runtimes, int8, device profiles, export and `predict`."""
