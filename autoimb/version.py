"""The release, and the format of what it stores."""

__version__ = "0.2.0"

MODEL_FORMAT = 2
STORAGE_FORMAT = 2
