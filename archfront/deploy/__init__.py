"""Take a network to a device.

- `spec`: the request that a backend takes. `graph` flattens it into operators, and `onnx_graph` writes those as ONNX.
- `int8`: quantisation of a graph.
- `backends`: one module for each runtime. `runtime` holds the settings under which one is timed.
- `devices`: what a network costs on a device, in latency, flash and RAM.
- `export`, `cards`, `predict` and `scoring`: write the files that are shipped, describe them, and run them.
"""
