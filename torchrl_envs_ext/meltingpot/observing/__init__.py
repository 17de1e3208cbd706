"""What a game shows besides its own observations: events, extras, sprites and text."""
