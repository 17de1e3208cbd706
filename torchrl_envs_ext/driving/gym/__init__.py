"""Any Gym or Gymnasium driving env as a TorchRL env."""
