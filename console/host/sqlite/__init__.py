"""Reading SQLite's files as https://www.sqlite.org/fileformat2.html describes them. `LockFreeReader` is the way in."""
