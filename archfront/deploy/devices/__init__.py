"""What a network costs on a device: profiles, kits and memory."""
