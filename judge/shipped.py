"""Finds the folders that stand at the top of a checkout and inside the package in a wheel."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    package = Path(__file__).parent
    in_wheel = package / "_shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name
