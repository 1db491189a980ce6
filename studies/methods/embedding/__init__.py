"""A pretrained model's features."""
