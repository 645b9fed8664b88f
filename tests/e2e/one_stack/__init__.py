"""These tests share one deployed stack, and each leaves it serving."""
