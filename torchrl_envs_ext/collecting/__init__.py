"""Our `Collector`, and a collector's saved state."""
