"""The floor: bare sqlite3 and file calls, in a script that lies outside the project."""

import runpy


def record(script: str, count: int, tree: bool, batch: int) -> dict[str, float]:
    floor = runpy.run_path(script)
    result = floor["record"]([floor["body"](number) for number in range(count)], tree, batch)
    return {"per_s": result["per_s"], "bytes": result["bytes_each"]}
