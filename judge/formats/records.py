"""A collection's texts and images, as the rest of the package sees them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class TextRecord:
    id: str
    fields: Mapping[str, Any]
    """Every field of the row; always holds `text`."""

    @property
    def text(self) -> str:
        return self.fields["text"]


@dataclass(frozen=True, eq=False)
class ImageRecord:
    id: str
    fields: Mapping[str, Any]
    """Every field of the row but the image itself; always holds `caption`, which may be empty."""
    digest: str
    """SHA-256 of the encoded image."""
    read: Callable[[], bytes]
    """Gives the encoded image, so that a pool's images need not all be in memory. Safe in threads."""
