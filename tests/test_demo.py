import subprocess
import sys

import numpy as np

from lstd import _native

# Runs as the base install would, where importing an extra fails.
SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "tqdm", "gymnasium", "duckdb", "dask"]))
from lstd.cli import main
sys.exit(main(["demo"]))
"""


def test_demo_learns_the_values_with_no_extras():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    )
    assert f"instruction set: {_native.instruction_set}" in done.stdout
    lines = [line.replace(",", "").split() for line in done.stdout.splitlines() if line]
    rows = {label: cells for label, *cells in lines}
    early, late, rates, values = (
        np.array(rows[x], float) for x in ("30", "3000000", "rows/s", "0")
    )
    assert rows["rows"] == ["boyan", "uncorrected", "mixed"]
    assert len(set(early)) == 3
    assert late.max() < 0.01 < early.min() / 10
    assert (rates > 0).all()
    assert np.ptp(values) < 0.02
