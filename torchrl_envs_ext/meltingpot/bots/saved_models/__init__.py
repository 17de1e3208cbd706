"""DeepMind's saved models: read as data, and played on the kernel or else in TensorFlow."""
