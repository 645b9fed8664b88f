"""The kinds of server: how to find one and its models, and how to act on them."""
