"""What a run's files hold. The mirror writes this, `doctor` compares with it, and a checkout copies it."""

from collections.abc import Iterator
from typing import Any

from ...layout import codec, toml
from ...layout.reserve import attempt_of
from ...layout.root import HIDDEN
from ...layout.rundir import pretty
from ..db import Snapshots, real_column
from ..queries import episode_fields
from ..records import Run

_NO_CONFIG = b"# This run was not started by `runs eval`, and was given no config.\n"


def own_directory(run: Run) -> str:
    """Return where runreg keeps its files for a run, from the root. It adds none to another tool's directory."""
    return f"{HIDDEN}/adopted/{run.id}" if run.layout == "adopted" else str(run.dir)


def config_bytes(run: Run) -> bytes:
    return toml.dumps(run.config) if run.config else _NO_CONFIG


def log_lines(database: Snapshots, run_id: str, *, superseded: bool) -> Iterator[bytes]:
    """Yield the lines of `traces.jsonl`, or of `superseded.jsonl`."""
    return (codec.dumps(fields) + b"\n" for fields in episode_fields(database, run_id, superseded=superseded))


def _labels(run: Run, model: str | None) -> dict[str, Any]:
    return {"experiment": run.experiment, "model": model, "provider": run.provider, "environment": run.environment}


def episode_files(run: Run, fields: dict[str, Any], line: bytes) -> dict[str, bytes]:
    """Return the files of an episode's directory, but for attachments, from `Episode.to_dict()`.

    `metadata.json` is last, and so marks a directory as whole.
    """
    leaf = fields["dir"].rpartition("/")[2]
    metadata = _labels(run, fields.get("model")) | {
        "task": fields["task"]["id"],
        "runId": run.id,
        "runDir": leaf,
        "attempt": attempt_of(run.id, leaf),
        "status": fields.get("status"),
        "reward": real_column(fields["reward"]),
        "episodeId": fields["id"],
        "traceIds": [trace["id"] for trace in fields["traces"]],
        "envId": fields["env"].get("id"),
        "formatVersion": fields["format_version"],
    }
    result = {"scores/result.json": pretty(fields["result"])} if "result" in fields else {}
    return {"episode.json": line, **result, "metadata.json": pretty(metadata)}


def experiment_link(run: Run) -> dict[str, Any] | None:
    """Return the content of `experiment.json`, which exists only for a linked run with episodes."""
    if (link := run.braintrust) is None or not run.episodes:
        return None
    return {name: label for name, label in _labels(run, run.model).items() if label is not None} | {
        "braintrustExperiment": link.experiment_name,
        "braintrustExperimentId": link.experiment_id,
        "braintrustExperimentUrl": link.experiment_url,
        "braintrustProject": link.project_name,
        "braintrustProjectId": link.project_id,
        "braintrustProjectUrl": link.project_url,
        "requestedExperimentName": link.requested_name or run.experiment,
        "runId": run.id,
        "verified": link.verified,
        "formatVersion": run.format_version,
    }
