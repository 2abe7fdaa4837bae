"""Objectives: each gives one number for an architecture, such as a cost, a training-free score or an accuracy.

To add one, write a function from a name and a `Context` to an `Objective`, and list it in `catalogue`.
"""
