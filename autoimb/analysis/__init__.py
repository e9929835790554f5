"""What a fitted model can tell about itself and about new rows."""
