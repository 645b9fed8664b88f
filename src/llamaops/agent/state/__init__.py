"""What the agent stores on a host. The fields of these classes are a file format."""
