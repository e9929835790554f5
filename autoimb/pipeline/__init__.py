"""What is exported. It imports nothing that searches."""
