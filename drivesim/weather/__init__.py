"""What the air does to light."""
