"""Measurements on the lab. Run each as `.venv/bin/python -m benchmarks.NAME`."""
