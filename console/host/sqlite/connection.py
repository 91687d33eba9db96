"""Querying `Pages` with SQL.

Python's sqlite3 can read only real files, so this uses APSW, which lets Python stand in for the file system. Callers
see the part of sqlite3's interface that reading needs, with its errors.
"""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import apsw

from console.host.sqlite.pages import Pages

_SqlRow = tuple[Any, ...]

VFS_NAME = "runroll"


class _PagesFile:
    """Presents `Pages` to SQLite as a file that never changes."""

    def __init__(self, pages: Pages) -> None:
        self._size = pages.size
        self.xRead = pages.read

    def xFileSize(self) -> int:
        return self._size

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xUnlock(self, level: int) -> None:
        """Do nothing, as no lock was taken."""

    def xClose(self) -> None:
        """Do nothing, as `Pages` closes its own files."""


class _PagesFileSystem(apsw.VFS):
    """A file system for SQLite that opens only the `Pages` in `pages_by_name`, so SQLite can't create a file."""

    def __init__(self) -> None:
        super().__init__(VFS_NAME, base="")
        self.pages_by_name: dict[str, Pages] = {}

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:
        if not isinstance(name, apsw.URIFilename) or name.filename() not in self.pages_by_name:
            raise apsw.CantOpenError("unable to open a temporary file")
        flags[1] = flags[0]  # tells SQLite that it was opened as asked
        return _PagesFile(self.pages_by_name[name.filename()])


_FILE_SYSTEM = _PagesFileSystem()


class QueryRows:
    """A statement's whole result, with the methods of a sqlite3 cursor."""

    def __init__(self, names: list[str], rows: list[_SqlRow]) -> None:
        self.description = tuple((name,) for name in names)
        self._rows = iter(rows)

    def __iter__(self) -> Iterator[_SqlRow]:
        return self._rows

    def fetchone(self) -> _SqlRow | None:
        """Return the next row, or None after the last."""
        return next(self._rows, None)

    def fetchall(self) -> list[_SqlRow]:
        """Return the rows that are left."""
        return list(self._rows)


class PagesConnection:
    """A read-only connection to `Pages`, with the methods of a sqlite3 connection that reading needs."""

    __slots__ = ("_connection", "text_factory")  # so that setting what is not supported, such as row_factory, fails

    in_transaction = False  # sqlite-utils asks before each statement

    def __init__(self, pages: Pages) -> None:
        self.text_factory: Callable[[bytes], str] | None = None  # used only on a result that is not all UTF-8
        name = f"pages-{id(pages)}"
        _FILE_SYSTEM.pages_by_name[name] = pages
        try:
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
            self._connection = apsw.Connection(f"file:{name}?immutable=1", flags, VFS_NAME)
        finally:
            del _FILE_SYSTEM.pages_by_name[name]

    def execute(self, sql: str, values: Any = ()) -> QueryRows:
        """Run one statement, and return all its rows. Raise sqlite3's errors in the place of APSW's."""
        try:
            return self._run(sql, values)
        except apsw.NoMemError:
            raise MemoryError from None
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise sqlite3.DatabaseError(_message_of(error)) from None
        except apsw.Error as error:
            raise sqlite3.OperationalError(_message_of(error)) from None

    def set_progress_handler(self, handler: Callable[[], bool] | None, steps: int) -> None:
        """Call `handler` every so many steps of a statement, and interrupt the statement if it returns true."""
        self._connection.set_progress_handler(handler, steps)

    def close(self) -> None:
        """Close the connection, but not the files of its `Pages`."""
        self._connection.close()

    def _run(self, sql: str, values: Any) -> QueryRows:
        """Run one statement, and return all its rows. Text that is not UTF-8 is decoded by `text_factory`, if set."""
        names: list[str] = []

        def check_and_describe(cursor: apsw.Cursor, statement: str, _: object) -> bool:
            """Refuse a second statement, as sqlite3 does, and note the columns, which APSW forgets at the end."""
            if statement.strip() != sql.strip():
                raise sqlite3.ProgrammingError("You can only execute one statement at a time.")
            names.extend(name for name, _ in cursor.get_description())
            return True

        cursor = self._connection.cursor()
        cursor.exec_trace = check_and_describe
        try:
            return QueryRows(names, cursor.execute(sql, values).fetchall())
        except UnicodeDecodeError:
            if self.text_factory is None or self._connection.pragma("encoding") != "UTF-8":
                raise
            rows = self._run_with_text_as_bytes(sql, values, len(names), self.text_factory)
            return QueryRows(names, rows)
        finally:
            cursor.close(force=True)

    def _run_with_text_as_bytes(
        self, sql: str, values: Any, width: int, decode: Callable[[bytes], str]
    ) -> list[_SqlRow]:
        """Run a SELECT of `width` columns again, fetching text as bytes, and return its rows with the text decoded.

        APSW itself refuses text that is not UTF-8.
        """
        columns = [f"c{number}" for number in range(width)]
        cells = ", ".join(f"iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name})" for name in columns)
        type_initials = " || ".join(f"substr(typeof({name}), 1, 1)" for name in columns)
        original = f"WITH runroll_rows({', '.join(columns)}) AS ({sql})"
        wrapped = f"{original} SELECT {type_initials}, {cells} FROM runroll_rows"
        return [_decode_text_cells(row[0], row[1:], decode) for row in self._connection.execute(wrapped, values)]


def _decode_text_cells(type_initials: str, cells: _SqlRow, decode: Callable[[bytes], str]) -> _SqlRow:
    """Return a row with its text cells decoded. `type_initials` has a letter for each cell, which is `t` for text."""
    return tuple(decode(cell) if initial == "t" else cell for initial, cell in zip(type_initials, cells, strict=True))


def _message_of(error: apsw.Error) -> str:
    """Return SQLite's own message, without the name of APSW's class."""
    return str(error).removeprefix(f"{type(error).__name__}: ")
