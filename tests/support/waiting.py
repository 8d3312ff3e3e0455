"""Wait for a condition, where a fixed sleep would be too short on a busy machine."""

import time


def wait_until(condition, seconds=90):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition did not hold within {seconds} s."
        time.sleep(0.01)
    return value
