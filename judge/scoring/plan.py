"""What a job would do, without doing it."""

from dataclasses import asdict, dataclass
from typing import Any

from judge.tables import Table


@dataclass(frozen=True)
class Plan:
    pairs: int
    stored: int
    """Pairs whose score is in the store."""
    requests: int
    """Model calls still to make. Pairs with the same text and image share one."""

    def to_dict(self) -> dict[str, Any]:
        return {"version": 1, **asdict(self)}

    def tables(self) -> list[Table]:
        return [
            Table(
                "Dry run", ["pairs", "already stored", "requests"], [[self.pairs, self.stored, self.requests]]
            )
        ]
