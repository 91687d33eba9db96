"""A worker that claims with SKIP LOCKED, commits, and works with no lock. It logs each claim and each lost one."""

import os
import random
import socket
import sys
import time

import psycopg

CLAIM = """
    WITH claimed AS (
        UPDATE jobs SET status = 'processing', locked_by = %s, locked_at = now()
        WHERE id = (SELECT id FROM jobs WHERE status = 'pending' AND locked_by IS NULL ORDER BY id LIMIT 1
            FOR UPDATE SKIP LOCKED)
        RETURNING id)
    INSERT INTO claims (job, pid) SELECT id, %s FROM claimed RETURNING job
"""
FINISH = """
    WITH finished AS (UPDATE jobs SET status = 'done' WHERE id = %s AND locked_by = %s RETURNING id)
    INSERT INTO endings (job, was_held) SELECT %s, EXISTS (SELECT FROM finished)
"""

if __name__ == "__main__":
    name, chance = f"{socket.gethostname()}:{os.getpid()}", random.Random(sys.argv[2])
    with psycopg.connect(sys.argv[1], autocommit=True) as connection:
        while True:
            claimed = connection.execute(CLAIM, (name, os.getpid())).fetchone()
            time.sleep(chance.choice([0.02, 0.1, 0.3, 2]) if claimed else 0.1)  # some outlast a whole reset
            if claimed:
                connection.execute(FINISH, (claimed[0], name, claimed[0]))
