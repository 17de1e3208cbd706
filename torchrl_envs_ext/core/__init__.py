"""The TorchRL side that every simulator shares."""
