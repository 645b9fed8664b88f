"""A stack that its operator built by hand: reading it, keeping it as release 0, and giving it back."""
