"""The watchdog on the node: it names a fault, heals what a restart can, and alerts the operator."""
