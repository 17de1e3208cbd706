"""A game of the user's own, as a folder of text files. template/ is what `new` writes."""
