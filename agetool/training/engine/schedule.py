"""The learning rate's schedule, which all models share."""

WARM_UP, DECAY = 0.02, 0.7  # the shares of a run in which the learning rate rises, and falls


def rate_factor(done: float, step: float) -> float:
    """Return the learning rate's factor, 0..1: a linear warm-up, a plateau, and a linear decay.

    `done` is the share of the run that is over, and `step` the share that one step takes.
    """
    return min((done + step) / (WARM_UP + step), 1.0, (1 - done) / DECAY)
