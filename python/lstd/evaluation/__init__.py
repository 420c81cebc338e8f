"""Values with intervals, from finished data.

chunks       the rows, a piece at a time
sources      `Transitions` as such pieces
blocks       which rows are treated as independent of which
tuning       λ and the ridge, by cross-validation
passes       the two passes over the rows, whose results add across partitions
solution     weights from the first pass's sums
uncertainty  intervals from the second pass's scores
"""

from lstd.evaluation._evaluate import evaluate, evaluate_chunks
from lstd.evaluation._result import Evaluation

__all__ = ["Evaluation", "evaluate", "evaluate_chunks"]
