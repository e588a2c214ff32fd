"""From a model to a samples file."""
