"""The release, and the format of what it stores."""

__version__ = "0.1.0"

MODEL_FORMAT = 1
STORAGE_FORMAT = 1
