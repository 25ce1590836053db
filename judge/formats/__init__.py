"""Reading, checking and writing the files that users bring and keep."""
