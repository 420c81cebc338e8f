"""Writes machines.csv: a made-up fleet's log, with a row for each machine and month.

Machines join during the first year, wear, are repaired, and are scrapped. Many are still running
when the log ends. The exact values, which `lstd fit` should come close to, are printed.

    lstd fit machines.csv --state condition --reward profit --episode machine --time month \\
        --terminated scrapped --gamma 0.95
"""

import csv
import random

import numpy as np

N_MACHINES, N_MONTHS, GAMMA = 60, 24, 0.95
CONDITIONS = ["good", "worn", "failing", "repair"]
PROFIT = [900, 650, 200, -1200]
VIBRATION = [1.0, 2.5, 5.0, 0.0]
# From each condition to each, and last to the scrapyard.
CHANCES = [
    [0.85, 0.12, 0.02, 0.00, 0.01],
    [0.00, 0.70, 0.20, 0.07, 0.03],
    [0.00, 0.00, 0.40, 0.35, 0.25],
    [0.70, 0.20, 0.00, 0.05, 0.05],
]

chance = random.Random(1)
rows = []
for machine in range(1, N_MACHINES + 1):
    state = 0
    for month in range(chance.randrange(12), N_MONTHS):
        [following] = chance.choices(range(len(CONDITIONS) + 1), CHANCES[state])
        scrapped = following == len(CONDITIONS)
        rows.append(
            {
                "month": f"{2024 + month // 12}-{1 + month % 12:02}-01",
                "machine": f"M{machine:02}",
                "condition": CONDITIONS[state],
                "vibration": f"{VIBRATION[state] * chance.uniform(0.8, 1.2):.2f}",
                "in_repair": int(CONDITIONS[state] == "repair"),
                "profit": round(PROFIT[state] + chance.uniform(-150, 150)),
                "scrapped": "yes" if scrapped else "no",
            }
        )
        if scrapped:
            break
        state = following

with open("machines.csv", "w", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(rows, key=lambda row: row["month"]))

values = np.linalg.solve(np.eye(len(CONDITIONS)) - GAMMA * np.array(CHANCES)[:, :-1], PROFIT)
for condition, value in zip(CONDITIONS, values, strict=True):
    print(f"{condition:8} {value:6.0f}")
