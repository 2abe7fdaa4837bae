"""What a network costs on a device: latency profiles and the kits that measure them, flash and RAM."""
