"""The runtimes that write, run and time a network's file."""
