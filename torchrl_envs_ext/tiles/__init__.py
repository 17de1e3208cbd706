"""Pictures as grids of sprite stacks, and the torch modules that draw or embed them."""
