"""What the Triton bodies share."""
