"""What ships: the model as plain data, and its file format."""
