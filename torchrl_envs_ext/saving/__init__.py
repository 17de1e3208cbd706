"""What is saved of an env: the action log, snapshots, and the stored formats."""
