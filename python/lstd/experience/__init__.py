"""Finished experience, and ways to get it from Gymnasium."""

from lstd.experience._collect import collect
from lstd.experience._transitions import Transitions, require_transitions

__all__ = ["Transitions", "collect", "require_transitions"]
