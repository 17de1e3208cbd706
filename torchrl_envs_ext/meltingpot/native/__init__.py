"""The native engine: settings to a compiled game, and its batch."""
