"""The `text` format: a plain log, in which the source's `phrases` show where each run starts and how it went."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise

from console.model.job import Phrases, Source
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.file_store import FileByFileReader, FileStore
from console.records.files import SourceFile
from console.records.rotation import are_generations
from console.records.rows import Address, Part
from console.records.store import SharedIndexes, SourceParts, StoreReader, StoreTraits
from console.records.text_logs.log_file import LogFile


class TextLogStore(FileStore):
    """Makes a record of each run in a log, from all of the run's lines."""

    traits = StoreTraits(label="plain text", is_appended=True)

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader that takes each log from its end."""
        return TextLogReader(self, source, indexes)

    def describe(self, file: SourceFile, address: Address) -> str:
        """Name the file and where a run begins in it. An address is an offset, since lines are not counted."""
        return f"{file.name} at byte {address[0]:,}"


class TextLogReader(FileByFileReader):
    """Holds a `LogFile` for each of a source's files."""

    def __init__(self, store: TextLogStore, source: Source, indexes: SharedIndexes) -> None:
        super().__init__(store.name)
        self._indexes, self._phrases = indexes, source.phrases or Phrases()
        self._new_log = partial(LogFile, store, self._phrases, field_mapping(source, store.name))
        self._logs: dict[str, LogFile] = {}  # by path
        self._older_paths: dict[str, str] = {}  # the generation before each file that has one

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Take the files to read, keeping what has been read of each."""
        super().set_files(files)
        pairs = [(old.path, new.path) for old, new in pairwise(files) if are_generations(old, new)]
        self._older_paths = {new: old for old, new in pairs}
        newer_paths = dict(pairs)
        self._logs = {}
        for path in (file.path for file in files):
            read_as = self.format, self._older_paths.get(path), newer_paths.get(path)
            self._logs[path] = self._indexes.get(path, read_as, self._new_log)

    def parts_of(self, file: SourceFile) -> list[Part]:
        """Return the runs in one log."""
        self._logs[file.path].refresh(file, self._logs.get(self._older_paths.get(file.path, "")))
        return [self._logs[file.path]]

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the runs in all the logs. Raises UnreadableSourceError if there is text, and no run in it."""
        found = super().parts(job, all_jobs)
        if any(file.size for file in found.files) and all(self._logs[file.path].is_empty for file in found.files):
            raise UnreadableSourceError(f"no line of {self.files[-1].name} has any of `phrases`; correct them")
        return found

    def forget(self) -> None:
        """Drop what has been read of every log."""
        for log in self._logs.values():
            log.forget()
