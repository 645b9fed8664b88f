"""The body of each task: it calls an operation and prints the result. See `cli/tasks.py`."""
