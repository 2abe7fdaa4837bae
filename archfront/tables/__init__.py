"""Read users' tables and files of architectures, and write CSV, for every command."""
