"""The pruning search: find small networks inside pretrained timm models, and give them weights.

A model is read as a sequence of units (`timm_families`, `units`), and an `architecture` says which units to narrow,
drop or end on. The `pruner` keeps the best channels (`channel_selection`) and repairs each unit by least squares.
On the user's own classes (`space`, `weight_source`) a network gets a ridge head, and winners go through `fitting`,
`fine_tuning` and `distillation`. On ImageNet's classes (`imagenet_*`) it keeps the model's classifier.
With a time budget (`timed`), one model is first adapted to the images, and the search runs inside that.

`catalogue` and the spaces must be importable without torch or timm.
"""
