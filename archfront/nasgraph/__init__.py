"""NASGraph: a network as a graph with a node for each channel, and the properties of that graph."""
