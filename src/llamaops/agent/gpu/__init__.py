"""Code that reads a GPU or its driver. Each vendor has a package here."""
