"""Read the runs of another runreg store, and the JSONL that `runs export` writes."""

from .finding import find
from .run_files import TornLine, read_episodes, read_run
