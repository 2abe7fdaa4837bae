"""The backend for LiteRT, formerly TensorFlow Lite."""
