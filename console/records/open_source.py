"""A source's files, kept open in their format, and shared by all the jobs that read them in the same way."""

from collections.abc import Collection, Sequence
from itertools import islice
from operator import is_

from console.model.job import Source
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import FieldMapping, field_mapping
from console.records.files import ARCHIVES, FileListing, SourceFile
from console.records.formats import format_by_content, named_format
from console.records.inference.learning import Layout, learn_layout
from console.records.rotation import oldest_first
from console.records.rows import Part, PartTraits
from console.records.store import RecordStore, SharedIndexes, StoreReader
from console.records.stores import store_for
from console.records.values import Record, as_text, normalise_job_name, value_at

_MOST_MENTIONS = 200  # of a job, in other fields, before the search for its own records ends
_DATABASE_SIDE_FILES = ("-wal", "-shm", "-journal")


class OpenSource:
    """Chooses the store for a source's files, and holds its reader. Call `version` before anything else."""

    layout: Layout  # once `parts` has been called
    _unlearned: FieldMapping
    is_appended: bool
    _reader: StoreReader

    def __init__(self, source: Source, indexes: SharedIndexes | None = None) -> None:
        self.format = named_format(source)
        self.older: tuple[SourceFile, ...] = ()  # the rotated files that are read too, newest first
        self.unread_archives = 0  # compressed files that the glob matches, and that are not read
        self.part_files: Sequence[SourceFile] = ()  # the file of each of the parts that were last returned
        self.rare_records: dict[str, Record | None] = {}  # by job: one that names it, which is searched for once
        self._source = source
        self._indexes = indexes or SharedIndexes()
        self._with_generations: dict[int, OpenSource] = {}
        self._listing: FileListing | None = None
        self._store: RecordStore | None = None
        self._version: object = None
        self._learned_from: object = None  # the version of the files, and the names of the jobs
        self._spellings: dict[str, list[str]] = {}
        self._spelled_traits: list[PartTraits] = []

    def with_generations(self, count: int) -> "OpenSource":
        """Return the `OpenSource` that is kept for reading `count` rotated files as well as the current files.

        It shares this source's indexes and lock.
        """
        if count not in self._with_generations:
            self._with_generations[count] = OpenSource(self._source, self._indexes)
        return self._with_generations[count]

    def version(self, listing: FileListing, refresh: int) -> object:
        """Take the source's current files, and return a value that differs when any of them has changed."""
        if listing is not self._listing:
            self._open(listing)
            self._listing = listing
        reader_version = self._reader.version(refresh)
        self._version = listing, self._indexes.version(refresh), reader_version
        return self._version

    def _open(self, listing: FileListing) -> None:
        """Hand the listed files to a reader, which is a new one if their format has changed."""
        format = named_format(self._source)
        files = self._readable_files(listing, format) + listing.older
        self.unread_archives -= sum(file.path.endswith(ARCHIVES) and file in listing.files for file in listing.older)
        self.older = listing.older
        self.format = format or format_by_content(self._source, files)
        store = store_for(self.format).variant_for(files)
        if store is not self._store:
            self._unlearned = field_mapping(self._source, self.format)
            self.layout, self._learned_from = Layout(self._unlearned), None
            self._reader = store.open(self._source, self._indexes)
            self._store = store
        self.is_appended = store.traits.is_appended
        if self.is_appended and len(files) > 1:
            files = tuple(oldest_first(files, listing.older))
        self._reader.set_files(files)

    def _readable_files(self, listing: FileListing, format: str | None) -> tuple[SourceFile, ...]:
        """Leave out the compressed files, which are counted, and the side files of databases that a glob matches."""
        files, path = listing.files, self._source.path
        if not self._source.is_on_disk or (format and store_for(format).traits.reads_any_file):
            return files
        is_glob = bool(files) and files[0].path != path
        if is_glob:
            self.unread_archives = sum(file.path.endswith(ARCHIVES) for file in files)
            return tuple(file for file in files if not file.path.endswith(ARCHIVES + _DATABASE_SIDE_FILES))
        if path.endswith(ARCHIVES):
            raise UnreadableSourceError(f"{path} is compressed; name the file that the job writes to")
        return files

    def parts(self, job: str, all_jobs: Collection[str]) -> tuple[list[Part], list[str]]:
        """Return the source's records as indexed `Part`s, and messages about the files that can't be read."""
        jobs = frozenset(all_jobs) if job in all_jobs else frozenset((job, *all_jobs))
        self._learn(jobs)
        if self.layout.other_names and job not in self.rare_records:
            self.rare_records[job] = self._record_naming(job)
            if self.rare_records[job]:
                self._learned_from = None
                self._learn(jobs)
        found = self._reader.parts(job, all_jobs)
        self.part_files = found.files
        return found.parts, found.problems

    def _learn(self, jobs: frozenset[str]) -> None:
        """Work out the fields from a sample of the records, whenever the files have changed."""
        if self._learned_from == (self._version, jobs):
            return
        records = [*filter(None, self.rare_records.values()), *self.sample()]
        layout = learn_layout(self._unlearned, records, jobs)
        if layout.mapping is not self.layout.mapping:
            self._reader.set_mapping(layout.mapping)
        self.layout, self._learned_from = layout, (self._version, jobs)

    def _record_naming(self, job: str) -> Record | None:
        """Search for a record that names a job, since a sample may have only those of a job that runs more often."""
        columns, name = self.layout.other_names, normalise_job_name(job)
        for record in islice(self._reader.records_naming(job, columns), _MOST_MENTIONS):
            if any(normalise_job_name(as_text(value_at(record, column))) == name for column in columns):
                return record
        return None

    def sample(self) -> Sequence[Record]:
        """Return a few dozen records, the latest among them."""
        return self._reader.sample()

    def spellings(self, parts: list[Part]) -> dict[str, list[str]]:
        """Return the job names in these parts, by normalised name: `{"db_backup": ["DB-Backup", "db_backup"]}`.

        The result is worked out once for all the jobs.
        """
        traits = [part.traits for part in parts]  # new ones are made whenever a part is read again
        is_current = len(traits) == len(self._spelled_traits) and all(map(is_, traits, self._spelled_traits))
        if not is_current:
            self._spelled_traits, self._spellings = traits, {}
            names = {group[0] for part in parts for group in part.groups if any(group)}
            for name in sorted(names):
                self._spellings.setdefault(normalise_job_name(name), []).append(name)
        return self._spellings

    def forget(self) -> None:
        """Drop the indexes, since a file changed while it was being read."""
        self._indexes.count_edit()
        self._learned_from = None
        self._reader.forget()
