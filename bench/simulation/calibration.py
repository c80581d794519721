"""The column that sets a simulation beside a real run."""

import statistics
from dataclasses import replace

from bench.simulation.scenarios import Scenario, simulate

_SEEDS = 9


def simulated(scenario: Scenario, *names: str) -> float:
    """The median over some seeds, of the sum of these figures."""
    runs = [simulate(replace(scenario, seed=seed)) for seed in range(_SEEDS)]
    return statistics.median(sum(run[name] for name in names) for run in runs)


def beside(real: float, estimate: float) -> str:
    return f"{estimate:.2f} ({estimate / real - 1:+.0%})"
