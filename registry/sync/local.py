"""A local store as one side of a push or a pull. What it receives goes through the one writer and the journals."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from ...layout import codec
from ...layout.manifest import blobs_of
from ...layout.staging import staging
from ...layout.values import as_dict, as_list
from ..artifacts import ArtifactRights, journal_for
from ..braintrust.saving import remove_link
from ..errors import ConflictError, ForbiddenError, InputError
from ..queries import list_versions, stored_episodes
from ..queries.inventory import Part
from ..queries.logs import last_episode, log_size
from ..recording import Exclusions, Labels, RunEditor, RunWriter, Scalars, change_run, run_journals
from ..records import (
    AliasEntry,
    Amendment,
    ArtifactEntry,
    Ending,
    Episode,
    Exclusion,
    Label,
    LinkEntry,
    Logged,
    Run,
    SaveEntry,
    artifact_entry,
)
from ..store import Caller, Store
from .holdings import Holdings
from .merging import fields_with
from .open_copies import OpenCopies
from .peer import Added, Blob, Finish, RunState

_E = TypeVar("_E", Label, Exclusion)
_THIS_USER = Caller(None, "write")


class LocalPeer(Holdings):
    """A server passes a request's `caller`. A named token owns the runs that it brings, and signs the labels."""

    def __init__(self, store: Store, copies: OpenCopies, caller: Caller = _THIS_USER) -> None:
        super().__init__(store, caller.owner)
        self._copies, self._caller, self._sender = copies, caller, caller.name

    def _own_run(self, run_id: str) -> Run:
        self._caller.require_owner(run := self.run(run_id))
        return run

    def state(self, run_id: str) -> RunState | None:
        if state := super().state(run_id):
            state.is_receiving = state.run.status == "running" and run_id in self._copies
        return state

    def open(self, run: Run) -> RunState:
        owned = run.model_copy(update={"owner": self._sender or run.owner})
        self._copies.open(self.store, owned, self._caller.require_owner)
        state = self.state(run.id)
        assert state is not None
        return state

    def lacking_blobs(self, run_id: str, hashes: Sequence[str]) -> list[str]:
        blobs = self.store.blobs(journal_for(self.store, self._own_run(run_id))[0])
        with self._copies.turn(run_id):
            return blobs.lacking(hashes)

    def put_blobs(self, run_id: str, blobs: Iterable[Blob]) -> None:
        root, _ = journal_for(self.store, self._own_run(run_id))
        with self._copies.turn(run_id), staging(root, self.store.blobs(root)) as stage:
            try:
                for blob in blobs:
                    stage.add(blob)
            finally:  # the whole files of a stream that broke off need not be sent again
                stage.publish()

    def add(self, run_id: str, part: Part, lines: Sequence[bytes], after: int) -> Added:
        run = self.run(run_id) if part in ("labels", "exclusions") else self._own_run(run_id)
        with self._copies.turn(run_id) as writer:
            return self._add(run, writer, part, lines, after)

    def _add(self, run: Run, writer: RunWriter | None, part: Part, lines: Sequence[bytes], after: int) -> Added:
        database, root = self.store.database, self.store.root_named(run.root_id)
        match part:
            case "episodes":
                if writer is None:
                    raise ConflictError(f"The run {run.id} was closed while it was being copied. Send it again.")
                return self._add_episodes(writer, lines, after)
            case "scores":
                return self._add_scores(run, lines)
            case "artifacts":
                return self._add_artifact_entries(run, list(map(artifact_entry, lines)))
            case "scalars":
                return Added(added=Scalars(database, root, run).copy(list(map(Logged.from_json, lines))))
            case "labels":
                labels, notes = self._signed(list(map(Label.from_json, lines)), "labels")
                return Added(added=Labels(database, root, run).copy(labels), notes=notes)
            case "exclusions":
                exclusions, notes = self._signed(list(map(Exclusion.from_json, lines)), "exclusions")
                self.store.create()
                added = Exclusions(database, self.store.root, self.store.root_id).copy(exclusions)
                return Added(added=added, notes=notes)

    def _add_episodes(self, writer: RunWriter, lines: Sequence[bytes], after: int) -> Added:
        run = writer.run
        if (held := last_episode(self.store, run.id)) != after:
            raise ConflictError(
                f"The run {run.id} has got other episodes while it was being copied: it has {held:,} attempts, and "
                f"the sender expected {after:,}. Send it again."
            )
        episodes = list(map(_parsed, lines))
        directories = [episode.get("dir") for episode in episodes]
        # Both stores may have given one name to different episodes, or the run may have another directory here.
        if not all(_is_free(writer, directory) for directory in directories):
            for episode in episodes:
                episode.pop("dir", None)
        stamped = [writer.stamper.stamp(episode, ended_now=False) for episode in episodes]
        writer.appender.submit(stamped, keep_fields=False).wait()
        return Added(added=len(stamped))

    def _add_scores(self, run: Run, lines: Sequence[bytes]) -> Added:
        amendments = {episode.id: Amendment.of(episode) for episode in map(Episode.from_json, lines)}
        stored = stored_episodes(self.store, amendments)
        if strangers := [name for name in amendments if name not in stored or stored[name].run_id != run.id]:
            raise InputError(f"The run {run.id} has no episode {strangers[0]!r:.200}.")
        RunEditor(self.store, run).amend(amendments, more_follow=True)
        return Added(added=len(amendments))

    def _signed(self, entries: list[_E], what: str) -> tuple[list[_E], list[str]]:
        """Put the sender's name under what people wrote. A model's or a scorer's label keeps its author."""
        if not self._sender:
            return entries, []
        by_people = [entry for entry in entries if getattr(entry, "author_kind", "person") == "person"]
        authors = sorted({entry.author for entry in by_people})
        for entry in by_people:
            entry.author = self._sender
        note = f"The {what} of {', '.join(authors)} all have the author {self._sender} on the server."
        return entries, [note] * (len(authors) > 1)

    def _add_artifact_entries(self, run: Run, entries: list[ArtifactEntry]) -> Added:
        root, journal = journal_for(self.store, run)
        blobs, notes = self.store.blobs(root), list[str]()
        for entry in entries:
            if isinstance(entry, SaveEntry):
                needed = blobs_of(blobs, entry.sha256, is_reference=entry.uri is not None)
                if missing := blobs.lacking([entry.sha256]) or blobs.lacking(needed):
                    raise ConflictError(f"The file {missing[0]} of {entry.name} has not arrived. Send the run again.")
            elif not isinstance(entry, AliasEntry) and not (isinstance(entry, LinkEntry) and entry.run_id == run.id):
                raise InputError(f"The entry {entry.id} is no save, alias or link of the run {run.id}.")
        saves = [entry for entry in entries if isinstance(entry, SaveEntry)]
        added = journal.copy(saves)
        for save in saves:
            for version in list_versions(self.store, name=save.name, sha256=save.sha256):
                if version.version != save.version:
                    notes.append(f"The copy of {save.name}:v{save.version} is {version.ref}.")
        journal.copy(entry for entry in entries if not isinstance(entry, SaveEntry) and self._may_take(entry, notes))
        return Added(added=added, notes=list(dict.fromkeys(notes)))

    def _may_take(self, entry: ArtifactEntry, notes: list[str]) -> bool:
        """Leave out an alias that the caller may not move, or whose version was deleted here."""
        if not isinstance(entry, AliasEntry):
            return True
        try:
            ArtifactRights(self.store, self._caller).require_alias(entry.name, entry.alias, entry.sha256)
        except ForbiddenError:
            notes.append(
                f"The alias {entry.name}:{entry.alias} was left out, since it concerns another owner's version."
            )
            return False
        return entry.sha256 is None or bool(list_versions(self.store, name=entry.name, sha256=entry.sha256))

    def finish(self, run_id: str, finish: Finish) -> None:
        before = self.run(run_id) if finish == Finish() else self._own_run(run_id)
        if finish.shared or finish.removed:
            after = change_run(self.store, run_id, lambda run: fields_with(run, finish.shared, finish.removed))
            if before.braintrust and not after.braintrust:
                remove_link(self.store, run_id)
        if finish.status:
            self._copies.close(run_id, Ending(finish.status, finish.error, finish.finished_at))
        if self.run(run_id).status not in ("running", "crashed"):
            self._complete_files(before)

    def _complete_files(self, run: Run) -> None:
        """Write what late scores have outdated, and what a receiver that was killed after a commit has left out."""
        writer = RunWriter(self.store, run)
        writer.mirror.finish_closing()
        if log_size(self.store, run.id) is None:
            writer.mirror.finish_scoring()
        with writer.mirror.lock():
            writer.mirror.write_run(only_if_changed=True)
        if writer.root:
            for journal in run_journals(self.store.database, writer.root, run):
                journal.catch_up()


def _parsed(line: bytes) -> dict[str, Any]:
    """Read a stored episode, without what the writer works out again and would need the record's model to check."""
    try:
        episode = as_dict(codec.loads_if_plain(text := line.decode().rstrip()) or codec.loads(text))
    except ValueError as error:
        raise InputError(f"A line is not JSON: {error}.") from error
    if "run" not in episode or not episode.get("id"):
        raise InputError("A line is not a stored episode, which has an `id` and a `run`.")
    for scored in (episode, *map(as_dict, as_list(episode.get("traces")))):
        scored.pop("reward", None)
        if scored.get("error") is None:
            scored.pop("error", None)
    for artifact in as_list(episode.get("artifacts")):
        as_dict(artifact).pop("path", None)  # of a file in another tool's tree, which is a blob here
    return episode


def _is_free(writer: RunWriter, directory: object) -> bool:
    if not (isinstance(directory, str) and writer.mirror.has_episode_directories):
        return directory is None
    return directory.startswith(f"{writer.run.dir}/") and not writer.mirror.is_reserved(directory)
