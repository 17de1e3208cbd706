"""Runs many simulators, in this process or in workers, on shared NumPy buffers."""
