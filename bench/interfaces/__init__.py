"""What one call costs through each interface."""
