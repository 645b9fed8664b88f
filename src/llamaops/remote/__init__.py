"""SSH connections, and calls to the agent over them. Fabric is imported only to connect."""
