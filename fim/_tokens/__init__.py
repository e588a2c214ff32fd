"""Where pickles from release 0.1.0 look for the encoder. Nothing here is in use otherwise."""
