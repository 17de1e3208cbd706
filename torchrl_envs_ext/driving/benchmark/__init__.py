"""Suites of driving episodes, and reports on how they ended."""
