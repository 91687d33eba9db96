"""SQLite's files, read as https://www.sqlite.org/fileformat2.html describes them. `reader.py` is the way in."""
