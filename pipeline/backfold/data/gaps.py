"""When an entity whose price stays away is taken to have ended."""

import numpy as np

LEAST_GAP = 5
"""The time steps that any entity may miss before it is written off."""


def write_off_steps(entity: np.ndarray, step: np.ndarray) -> np.ndarray:
    """For each price, by entity and then by time: the step at which it is written off if no other comes."""
    missed = np.zeros(len(step), np.int64)
    missed[1:] = (np.diff(step) - 1) * (entity[1:] == entity[:-1])
    offset = entity * np.int64(step.max(initial=0))
    longest = np.maximum.accumulate(missed + offset) - offset
    return step + 1 + np.maximum(LEAST_GAP, 2 * longest)
