"""Comparing and showing the names and labels that people type."""

import unicodedata
from collections.abc import Sequence


def fold(text: str) -> str:
    """What is left of `text` without case, spacing, invisible characters and Unicode variants."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in letters if c.isprintable() and not c.isspace())


def shown(text: object) -> str:
    """`text` in quotes for a message, cut short if long, with control characters escaped."""
    whole = str(text)
    return repr(whole if len(whole) <= 60 else whole[:60] + "…")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(shown, names[:12])) + more


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
