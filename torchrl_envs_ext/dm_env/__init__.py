"""Any `dm_env.Environment` as a TorchRL env."""
