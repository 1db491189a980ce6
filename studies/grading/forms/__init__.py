"""What readers are asked."""
