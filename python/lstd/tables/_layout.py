"""What the user says about a log: which column holds what, and how cells are written."""

import dataclasses
from typing import Literal, TypeAlias

Decimal: TypeAlias = Literal["point", "comma"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
EpisodesEnd: TypeAlias = Literal["terminated", "truncated"]

INTERCEPT = "intercept"
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_CHOICES = {
    "episodes_end": ("terminated", "truncated"),
    "decimal": ("point", "comma"),
    "date_order": DATE_ORDERS,
}


@dataclasses.dataclass(frozen=True)
class Layout:
    """The arguments of `lstd.tables.read`. A table to predict for has no reward."""

    reward: str | None = None
    state: str | None = None
    features: tuple[str, ...] = ()
    episode: str | None = None
    time: str | None = None
    terminated: str | None = None
    episodes_end: EpisodesEnd | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        for name in self.columns:
            if not isinstance(name, str):
                raise TypeError(f"column names must be strings, not {name!r}")
            if not name.strip():
                raise ValueError("a column name is empty")
        for setting, choices in _CHOICES.items():
            if (given := getattr(self, setting)) not in (None, *choices):
                raise ValueError(f"{setting} must be one of {', '.join(choices)}, not {given!r}")
        if (self.state is None) == (not self.features):
            raise ValueError("give either --state or --features")
        if self.terminated and self.episodes_end:
            raise ValueError("give either --terminated or --episodes-end, not both")
        if self.episode and not (self.terminated or self.episodes_end):
            raise ValueError(
                "say how episodes end, since a guess would change the answer: --terminated COLUMN "
                "if a column marks it, --episodes-end terminated if every episode is complete, "
                "or --episodes-end truncated if every episode goes on after its last row"
            )
        for i, name in enumerate(self.features):
            if name == INTERCEPT:
                raise ValueError(f"--features adds {INTERCEPT!r} itself: leave that column out")
            if name in self.features[:i]:
                raise ValueError(f"--features has {name!r} twice")

    @property
    def numbers(self) -> list[str]:
        """The columns that may hold numbers with a fraction."""
        return _given(self.reward, *self.features, self.time)

    @property
    def columns(self) -> list[str]:
        return _given(*self.numbers, self.state, self.episode, self.terminated)


def _given(*names: str | None) -> list[str]:
    return list(dict.fromkeys(name for name in names if name is not None))
