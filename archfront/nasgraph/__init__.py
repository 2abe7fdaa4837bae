"""NASGraph: a network as a graph with a node for each channel, and the properties of that graph.

There are two routes to a graph. `convert` and `trace_model` build one `ChannelGraph` by probing random weights, as the
paper does. `ExpectedGraph` computes its expectation for a whole batch from cached edge statistics; objectives use that.
"""
