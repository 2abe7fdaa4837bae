"""The command line: one thin module for each command. They import what is slow only when they run."""
