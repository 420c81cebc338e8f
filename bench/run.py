"""Regenerates docs/performance.md. Usage: python bench/run.py [SECTION ...]

Named sections are measured again, and the others keep their figures.
"""

import importlib.metadata
import os
import pathlib
import platform
import re
import subprocess
import sys

from lstd import _native

BENCH = pathlib.Path(__file__).resolve().parent
PAGE = BENCH.parent / "docs" / "performance.md"

SECTIONS = {
    "streaming": "Dense LSTD(λ)",
    "loops": "Short calls, sparse rows and TD(λ)",
    "options": "Options and forms of input",
    "embedded": "C++",
    "features": "Feature maps",
    "sweep": "Sweeps",
    "evaluate": "Evaluation",
    "lspi": "Policy iteration",
    "logs": "Logged tables",
}


def measure(name):
    """In a process of its own, so that no section inherits another's threads or heap."""
    image = f"image=pathlib.Path({str(PAGE.parent / 'img' / 'speed.png')!r})"
    code = f"import pathlib, {name}; print({name}.report({image if name == 'streaming' else ''}))"
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=BENCH, env=environment, encoding="utf-8").strip()


def introduction():
    cpuinfo = pathlib.Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba", "jax"))
    return f"""# Performance

`pip install ".[bench]" && python bench/run.py` writes this page. It was measured on
{os.cpu_count()} cores of an {found[1] if found else platform.machine()} processor with \
{_native.instruction_set}, under Python {platform.python_version()},
{", ".join(versions)}.

Contenders take turns in one run, each may use every core, and the best time of each counts. On a
shared machine, ratios move by about a tenth from run to run, and by more where either side uses
both cores. A ratio short of its goal is marked. Where a speed-up is under 1×, the
alternative wins."""


def main(names):
    text = PAGE.read_text("utf-8") if PAGE.exists() else ""
    bodies = dict(re.findall(r"^## (.*?)\n\n(.*?)\n(?=\n## |\Z)", text, re.DOTALL | re.MULTILINE))
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        bodies[SECTIONS[name]] = measure(name)
        parts = [f"## {title}\n\n{bodies[title]}" for title in SECTIONS.values() if title in bodies]
        PAGE.write_text("\n\n".join([introduction(), *parts]) + "\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or SECTIONS)
