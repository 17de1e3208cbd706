"""Driving simulators, and benchmark suites for them."""
