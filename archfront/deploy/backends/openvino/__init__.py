"""The backend for OpenVINO."""
