"""Scenarios: substrates in which bots fill some of the places."""
