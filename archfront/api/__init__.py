"""The public functions. Each has a class of its options, from which its signature and its command are both made.

`archfront --help` imports all of these modules, so each function imports what does its work when it is called.
"""
