"""What runroll keeps in a state folder: its own database of runs, notes and the audit, and actions' backups.

`StateReader` and `StateWriter` are the ways in. Importing sqlite-utils takes half as long as a whole `status`, so only
`schema` and `queries` use it, and they are imported late. What every `status` and `run` needs is plain SQL.
"""
