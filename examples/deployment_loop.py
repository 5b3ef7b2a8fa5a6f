"""A control loop with no environment object. First: shieldc synth specs/water_tank.yaml"""

import random

from shieldc_runtime import load

CLOSE, OPEN = 0, 1


def actuate_and_measure(level, valve):
    """Your hardware goes here."""
    return level + (random.randint(1, 3) if valve == OPEN else -random.randint(1, 2))


shield = load("water_tank.h5")  # In production, pin the reviewed file with digest="...".
levels = [10]
episode = shield.start(levels[-1])
for _ in range(1000):
    valve = OPEN if episode.mask()[OPEN] else CLOSE  # This controller wants a full tank.
    levels.append(actuate_and_measure(levels[-1], valve))
    episode.advance(valve, levels[-1])  # Raises if the plant leaves the model: stop safely then.
print(f"violations: {sum(not 0 < level < 20 for level in levels)}, highest level: {max(levels)}")
