"""Other libraries that Lamina is timed against."""
