"""The result of checking one assumption."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One check of an assumption. A check that disproves one raises ``InputError`` instead.

    Attributes
    ----------
    name : str
        ``"copies"``, ``"overlap"``, ``"trend"``, ``"in-sample"``, ``"group size"``, ``"ranges"``
        or ``"propensity"``.
    status : {"passed", "caution", "skipped"}
        A caution means that the rows suggest a problem, but cannot prove it.
    message : str
        What was found, and for a caution the remedy.
    """

    name: str
    status: Literal["passed", "caution", "skipped"]
    message: str

    def to_dict(self) -> dict[str, str]:
        """Return the check as plain JSON values."""
        return {"name": self.name, "status": self.status, "message": self.message}
