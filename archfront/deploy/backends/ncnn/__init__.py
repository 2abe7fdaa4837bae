"""The backend for ncnn."""
