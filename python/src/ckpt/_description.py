"""What a program has said about the meaning of a variable."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Description:
    """The names of a saved variable's axes, its grid and its attributes. Each may be empty.

    Along axis k, cell i lies at origin[k] + i * spacing[k].

    Tolerance is the most by which a floating-point number may differ from the program's. It is absolute, even
    if the program gave a share of the range, and 0 for a variable that is exact.
    """

    dims: tuple[str, ...] = ()
    origin: tuple[float, ...] = ()
    spacing: tuple[float, ...] = ()
    attrs: dict[str, str] = field(default_factory=dict)
    tolerance: float = 0.0


def description_of(stored: dict[str, Any]) -> Description:
    """Returns the description in an array of the manifest."""
    origin, spacing = (tuple(map(float, stored.get(key, ()))) for key in ("origin", "spacing"))
    tolerance = float(stored.get("tolerance", 0))
    return Description(tuple(stored.get("axes", ())), origin, spacing, dict(stored.get("attrs", {})), tolerance)


def default_dims(shape: tuple[int, ...], leading: tuple[str, ...]) -> tuple[str, ...]:
    """Names the axes after the leading ones by position and length, so that arrays of one shape can be combined."""
    return (*leading, *[f"dim{axis}_{n}" for axis, n in enumerate(shape)][len(leading) :])
