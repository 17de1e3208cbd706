"""Finds, imports and reads Melting Pot's own configs and Lua."""
