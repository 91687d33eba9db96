"""The `logfmt` format: key=value pairs, with either a record on each line or one record in the whole file."""

import re
from collections.abc import Sequence

from console.model.job import Source
from console.model.vocabulary import FIELD_NAMES
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import IMPLIED, FieldMapping
from console.records.files import ARCHIVES, SourceFile, open_source_file
from console.records.hints import PATTERN_ADVICE
from console.records.rows import Row
from console.records.store import RecordStore, StoreTraits
from console.records.tables.codecs import LineCodec, line_text
from console.records.tables.documents import Document, WholeFileStore, read_whole
from console.records.tables.line_files import LineStore
from console.records.values import Record, normalise_name

LARGEST_PAIR_FILE = 65536  # a larger file is taken to have a record on each line

_PAIR = r"""(?<![^\s,;])([^\W\d][\w.-]*)=("(?:[^"\\]|\\.)*"|'[^']*'|\S*)"""
_LEADING_TIME = r"\[([^\]]*[0-9]{4}[^\]]*)\]|[0-9]{4}[0-9/:.,TZ +-]{6,}(?<! )"
_SPACED_TIME = r"(?=.*[0-9]{4})[\w/.,+ -]+ [0-9]{1,2}:[0-9]{2}[\w:.+ -]{0,30}"
_ASSIGNMENT = r"\s*(?:export )?([^\W\d][\w.-]*) ?= ?(.*)"
_VALUE_AND_COMMENT = r"""("(?:[^"\\]|\\.)*"|'[^']*'|.*?)(?:\s+#.*)?"""
_KEYS_THAT_BEGIN_A_RUN = frozenset(
    normalise_name(name) for field in ("id", "start", "at") for name in FIELD_NAMES[field]
)


class LogfmtStore(LineStore):
    """Reads a record of key=value pairs from each line."""

    traits = StoreTraits(label="key=value", is_appended=True, may_log_changes=True)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._pair_files = PairFileStore(name)

    def variant_for(self, files: Sequence[SourceFile]) -> RecordStore:
        """Return a `PairFileStore` if the first file with text has one pair on each line, else this store."""
        file = next((file for file in files if file.size), None)
        if file is None or file.size > LARGEST_PAIR_FILE or file.path.endswith(ARCHIVES):
            return self
        with open_source_file(file.path) as stream:
            record = parse_pair_file(stream.read())
        if record is not None and len(record) > 1:
            return self._pair_files
        return self

    def codec(self, file: SourceFile, head: list[bytes], source: Source, mapping: FieldMapping) -> LineCodec:
        """Return the codec, which is the same for every file."""
        return LogfmtCodec()

    def whole_record(self, file: SourceFile, data: bytes) -> Record:
        """Return the fields of a file with one pair on each line."""
        return parse_pair_file(data) or {}


class PairFileStore(WholeFileStore):
    """Reads one record from each file, which has a key=value on each line, as shell scripts write."""

    traits = StoreTraits(label="key=value")

    def load(self, file: SourceFile, source: Source, mapping: FieldMapping) -> Document:
        """Read a file's record."""
        record = parse_pair_file(read_whole(file))
        if not record:
            raise UnreadableSourceError(
                f"{file.name} does not have one key=value on each line; mend it, or correct `format`"
            )
        return self.single_record(Row(record, file), mapping)


class LogfmtCodec(LineCodec, frozen=True):
    """Decodes the pairs on a line, and any time that comes before them."""

    def decode(self, line: bytes) -> Record | None:
        """Return the line's pairs, or None for a blank line or a comment. Raises ValueError if it has none."""
        text = line_text(line).strip()
        if not text or text[0] == "#":
            return None
        pairs = list(re.finditer(_PAIR, text))
        if not pairs:
            raise ValueError(f"no key=value pairs; describe other text {PATTERN_ADVICE}")
        record = {pair[1]: _unquote(pair[2]) for pair in pairs}
        for pair, following in zip(pairs, [*pairs[1:], None], strict=True):
            up_to_next_key = text[pair.start(2) : following.start() if following else None].strip()
            if up_to_next_key != pair[2] and re.fullmatch(_SPACED_TIME, up_to_next_key[:100]):
                record[pair[1]] = up_to_next_key  # a time with spaces and no quotes, as `ts=$(date)` writes it
        if time := re.match(_LEADING_TIME, text[: pairs[0].start()]):
            record[IMPLIED + "at"] = time[1] or time[0]
        return record

    def stops_in_a_value(self, line: bytes) -> bool:
        """Return whether a line has a quote that is never closed."""
        values = (pair[2] for pair in re.finditer(_PAIR, line_text(line)))
        return any(value[:1] == '"' and not value[1:].endswith('"') for value in values)


def parse_pair_file(data: bytes) -> Record | None:
    """Return the record in a file with one key=value on each line, or None if it is not that. A later value wins."""
    record: Record = {}
    for line in data.decode("utf-8-sig", "replace").splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        assignment = re.fullmatch(_ASSIGNMENT, line)
        if assignment is None:
            return None
        key, text = assignment.groups()
        has_another_pair = text[:1] not in "\"'" and re.search(r"\s[\w.-]+=", text)
        if has_another_pair:
            return None
        if key in record and normalise_name(key) in _KEYS_THAT_BEGIN_A_RUN:  # the next run must not inherit a result
            record = {}
        value = re.fullmatch(_VALUE_AND_COMMENT, text.strip())
        record[key] = _unquote(value[1] if value else text)
    return record


def _unquote(value: str) -> str:
    """Remove a value's quotes, or the separator after one that has none."""
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    if not is_quoted:
        return value.rstrip(",;")
    if value[0] == "'":
        return value[1:-1]
    return re.sub(r'\\(["\\])', r"\1", value[1:-1])
