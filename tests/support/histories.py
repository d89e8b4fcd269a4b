"""Runs a state machine, seeded and short. With GOLDSEAM_HISTORIES it takes fresh seeds, and shrinks what it finds."""

import os

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

HISTORIES = int(os.environ.get("GOLDSEAM_HISTORIES", "0"))


def play(machine, case, histories, steps):
    budget = settings(
        max_examples=HISTORIES or histories,
        stateful_step_count=25 if HISTORIES else steps,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if HISTORIES else [Phase.generate],
    )
    # `derandomize` would give every case the same seed, and another one after each edit of `machine`.
    run_state_machine_as_test(machine if HISTORIES else seed(case)(machine), settings=budget)
