"""What the components of one crawler share."""
