"""The `judge` command. Each module parses one command's flags, calls the Python API and prints."""
