"""The public functions: one for each command, with its flags as keyword arguments."""
