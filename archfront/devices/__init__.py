"""What a network costs on a device: timing, profiles, memory and ONNX files."""
