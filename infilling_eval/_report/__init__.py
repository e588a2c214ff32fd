"""From results files to one HTML page."""
