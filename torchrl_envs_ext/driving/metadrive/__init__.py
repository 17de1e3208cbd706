"""MetaDrive as a TorchRL env."""
