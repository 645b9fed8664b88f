"""What the commands do: sequences of steps that return results, and print nothing."""
