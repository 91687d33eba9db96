"""Querying `Pages` with SQL.

Python's sqlite3 can read only real files, so this uses APSW, which lets Python stand in for the file system. Callers
see the part of sqlite3's interface that reading needs, with its errors.
"""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import apsw

from console.host.sqlite.pages import Pages

Row = tuple[Any, ...]

VFS_NAME = "runroll"


class _PagesFile:
    """The methods that SQLite calls on a file that it was told is immutable."""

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
    """Opens the `Pages` that are on offer, and nothing else, so SQLite can't create a file."""

    def __init__(self) -> None:
        super().__init__(VFS_NAME, base="")
        self.on_offer: dict[str, Pages] = {}

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:
        if not isinstance(name, apsw.URIFilename) or name.filename() not in self.on_offer:
            raise apsw.CantOpenError("unable to open a temporary file")
        flags[1] = flags[0]
        return _PagesFile(self.on_offer[name.filename()])


_FILE_SYSTEM = _PagesFileSystem()


class QueryRows:
    """A statement's whole result, with the methods of a sqlite3 cursor."""

    def __init__(self, names: list[str], rows: list[Row]) -> None:
        self.description = tuple((name,) for name in names)
        self._rows = iter(rows)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def fetchone(self) -> Row | None:
        return next(self._rows, None)

    def fetchall(self) -> list[Row]:
        return list(self._rows)


class PagesConnection:
    __slots__ = ("_connection", "text_factory")  # so that setting what is not supported, such as row_factory, fails

    in_transaction = False  # sqlite-utils asks before each statement

    def __init__(self, pages: Pages) -> None:
        self.text_factory: Callable[[bytes], str] | None = None  # used only on a result that is not all UTF-8
        name = f"pages-{id(pages)}"
        _FILE_SYSTEM.on_offer[name] = pages
        try:
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
            self._connection = apsw.Connection(f"file:{name}?immutable=1", flags, VFS_NAME)
        finally:
            del _FILE_SYSTEM.on_offer[name]

    def execute(self, sql: str, values: Any = ()) -> QueryRows:
        try:
            return self._run(sql, values)
        except apsw.NoMemError:
            raise MemoryError from None
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise sqlite3.DatabaseError(_words(error)) from None
        except apsw.Error as error:
            raise sqlite3.OperationalError(_words(error)) from None

    def set_progress_handler(self, handler: Callable[[], bool] | None, steps: int) -> None:
        self._connection.set_progress_handler(handler, steps)

    def close(self) -> None:
        self._connection.close()

    def _run(self, sql: str, values: Any) -> QueryRows:
        names: list[str] = []

        def before_statement(cursor: apsw.Cursor, statement: str, _: object) -> bool:
            if statement.strip() != sql.strip():
                raise sqlite3.ProgrammingError("You can only execute one statement at a time.")
            names.extend(name for name, _ in cursor.get_description())
            return True

        cursor = self._connection.cursor()
        cursor.exec_trace = before_statement
        try:
            return QueryRows(names, cursor.execute(sql, values).fetchall())
        except UnicodeDecodeError:
            if self.text_factory is None or self._connection.pragma("encoding") != "UTF-8":
                raise
            return QueryRows(names, self._run_for_bytes(sql, values, len(names), self.text_factory))
        finally:
            cursor.close(force=True)

    def _run_for_bytes(self, sql: str, values: Any, width: int, decode: Callable[[bytes], str]) -> list[Row]:
        """Run a SELECT again with its text as bytes, since APSW refuses text that is not UTF-8."""
        columns = [f"c{number}" for number in range(width)]
        cells = ", ".join(f"iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name})" for name in columns)
        kinds = " || ".join(f"substr(typeof({name}), 1, 1)" for name in columns)
        wrapped = f"WITH runroll_rows({', '.join(columns)}) AS ({sql}) SELECT {kinds}, {cells} FROM runroll_rows"
        return [
            tuple(decode(cell) if kind == "t" else cell for kind, cell in zip(row[0], row[1:], strict=True))
            for row in self._connection.execute(wrapped, values)
        ]


def _words(error: apsw.Error) -> str:
    return str(error).removeprefix(f"{type(error).__name__}: ")
