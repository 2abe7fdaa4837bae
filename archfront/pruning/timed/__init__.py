"""A pruning search with a time budget: adapt one model to the images, search inside it, and distil the winners.

`choice` picks the model and its resolution, which gives the `space`. The `strategy` shares out the time, and `budget`
turns it into stored amounts of work. `adaptation` does that work, by running the `trainer` on a `schedule`. It learns
from the `examples`: the labelled images, and those that the `teacher` labelled.
"""
