"""All printing: the terminal, and one module for each kind of result."""
