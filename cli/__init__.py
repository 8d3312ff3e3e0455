"""The `runs` command. Its flags, JSON keys and exit codes are stable; this package's modules are internal."""

import gc

__all__ = ["main"]


def main() -> None:
    # Start-up makes many objects and no garbage, and collecting during it costs a third of a short command's time.
    # A still higher threshold would let a long eval's garbage pile up.
    gc.set_threshold(20_000)
    from .app import run

    try:
        run()
    finally:
        gc.freeze()
