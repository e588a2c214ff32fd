"""What both packages stand on. It knows nothing of the transform, and loads heavy libraries only when called."""
