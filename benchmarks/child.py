"""The other end of `processes.call`. To profile one measurement, run this module under the profiler."""

import json
import sys
from contextlib import redirect_stdout
from pkgutil import resolve_name

if __name__ == "__main__":
    _, function, arguments = sys.argv
    with redirect_stdout(sys.stderr):
        result = resolve_name(f"benchmarks.{function}")(*json.loads(arguments))
    print(json.dumps(result))
