"""From a samples file to verdicts and metrics."""
