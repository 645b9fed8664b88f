"""A hand-built stack: finding it, converting it to profiles, and saving it as release 0."""
