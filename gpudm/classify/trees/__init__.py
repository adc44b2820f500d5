"""Decision trees, forests and boosted trees, all kept as flat arrays."""
