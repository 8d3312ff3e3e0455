"""Run a command, and print its peak resident memory in bytes.

A process inherits the peak of the one that starts it, so that one must be small: this script, and not the benchmark.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    sys.exit(code)
