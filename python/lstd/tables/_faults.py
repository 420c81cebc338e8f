"""What is wrong with a log as a whole, and the messages that point to it in the user's files.

These faults show only once rows have become records, which know their origin but not their text.
"""

import contextlib
from collections.abc import Iterator, Sequence

from lstd.tables._records import ROW_BITS
from lstd.tables._schema import Schema
from lstd.tables._sources import Source, name_of
from lstd.tables._table import open_alone
from lstd.tables._text import listed, shown


class Fault(ValueError):
    def explain(self, sources: Sequence[Source], schema: Schema) -> str:
        raise NotImplementedError


@contextlib.contextmanager
def explained(sources: Sequence[Source], schema: Schema) -> Iterator[None]:
    """Turns a `Fault` into an error for the user."""
    try:
        yield
    except Fault as fault:
        raise ValueError(fault.explain(sources, schema)) from None


class SameTime(Fault):
    """The arguments are the origins of two rows."""

    def explain(self, sources: Sequence[Source], schema: Schema) -> str:
        layout = schema.layout
        (first, time), (second, _) = (
            _cell(sources, schema, origin, layout.time) for origin in sorted(self.args)
        )
        remedy = "Remove or combine one" if layout.episode else "Name the episodes with --episode"
        return (
            f"{second}: this episode already has a row at the time {shown(time)} "
            f"({first}). {remedy}"
        )


class AfterTermination(Fault):
    """The arguments are the origins of the terminated row and the next."""

    def explain(self, sources: Sequence[Source], schema: Schema) -> str:
        layout = schema.layout
        ending, _ = _cell(sources, schema, self.args[0], layout.terminated)
        after, episode = _cell(sources, schema, self.args[1], layout.episode)
        remedy = "" if layout.time else ". If the rows are not in time order, give --time"
        return (
            f"{after}: episode {shown(episode)} has a row after it terminated ({ending}). "
            f"Give what follows a termination its own id{remedy}"
        )


class UnknownSuccessor(Fault):
    """The arguments are the origin of a cut row, and the index in x of what is unusual in it."""

    def explain(self, sources: Sequence[Source], schema: Schema) -> str:
        origin, index = self.args
        column = schema.layout.state or schema.layout.features[index - 1]
        place, cell = _cell(sources, schema, origin, column)
        remedy = "merge the state with a similar one" if schema.states else "leave the column out"
        return (
            f"{place}: the log ends here in mid-episode, and no row with {shown(cell)} has a "
            f"next row to show what follows. Add later rows, {remedy}, or mark the row as "
            "terminated if the episode did end"
        )


class EndlessStates(Fault):
    """The arguments are the indices of the states."""

    def explain(self, sources: Sequence[Source], schema: Schema) -> str:
        return (
            f"{name_of(sources)}, column {shown(schema.layout.state)}: gamma is 1, and the log "
            f"never leads from {listed([schema.states[i] for i in self.args])} to a "
            "termination. Lower --gamma, or mark where those episodes end"
        )


def _cell(
    sources: Sequence[Source], schema: Schema, origin: int, name: str | None
) -> tuple[str, str]:
    """Where a record's cell came from, and what it said."""
    assert name, "no fault arises in a column that the layout lacks"
    index, row = divmod(origin, 1 << ROW_BITS)
    with open_alone(sources[index], schema.layout.columns) as table:
        return table.place(row, table[name]), table.cell(row, table[name]).strip()
