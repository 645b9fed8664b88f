"""The guard on the node: it names a fault, heals what a restart can, and tells the operator."""
