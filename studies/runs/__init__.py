"""What a method provides, and all that runs share whatever their method."""
