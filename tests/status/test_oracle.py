"""Random histories, judged by the product and by the rules written out plainly, minute by minute."""

import csv
import gzip
import random
import sqlite3
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from console.text.words import iso
from tests.support import at

GRACE, WINDOW = 300, 86400
SCHEDULES = {  # each has a `*` in its hour or avoids the small hours, so a clock change needs no special rule
    "0 8 * * *": lambda t: (t.hour, t.minute) == (8, 0),
    "30 * * * *": lambda t: t.minute == 30,
    "0 */6 * * *": lambda t: t.minute == 0 and t.hour % 6 == 0,
    "30 9,17 * * 1-5": lambda t: t.minute == 30 and t.hour in (9, 17) and t.weekday() < 5,
}
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata")
BEGINNINGS = ("2026-03-05", "2026-03-25", "2026-06-01", "2026-10-21", "2026-10-28")
OUTCOMES = {"ok": "ok", "failed": "failed", "finished": "ran", "skipped": "skipped"}
COLUMNS = ("started_at", "finished_at", "status", "scheduled_for")


def random_history(rng, slots):
    """Return runs for these slots, each as its start, its status and the slot that it names."""
    runs, weights = {}, [rng.random() ** 3 for _ in OUTCOMES]
    absent = rng.choice((0, 0.1, 0.6))
    for position, slot in enumerate(slots):
        for _ in range(0 if rng.random() < absent else rng.choice((1, 1, 1, 2))):
            start = slot + rng.choice((-6, -5, 0, 2, 2, 2, GRACE, GRACE + 1, 900))
            named = rng.choice(slots[: position + 1]) if rng.random() < 0.05 and start > slot else None
            runs[start] = (start, rng.choices(list(OUTCOMES), weights)[0], named)
    return sorted(runs.values())


def expected_by_plain_rules(slots, runs, since, now, sequence):
    """Work out the slots and the open findings by the documented rules, without the product."""
    runs = [
        (start, OUTCOMES[status], named or max(slot for slot in slots if slot <= start + 5))
        for start, status, named in runs
        if start <= now
    ]
    first = since or max(slot for slot in slots if slot <= runs[0][0] + 5)
    outcomes = {}
    for slot in (slot for slot in slots if first <= slot <= now):
        own = [outcome for _, outcome, its in runs if its == slot]
        real = [outcome for outcome in own if outcome != "skipped"]
        absent = "missed" if now > slot + GRACE else "due"
        outcomes[slot] = "ok" if "ok" in own else real[-1] if real else "skipped" if own else absent
    missed = sum(
        outcome == "missed" and (sequence or all(its < slot for *_, its in runs)) for slot, outcome in outcomes.items()
    )
    failed = sum(
        outcome == "failed"
        and not any(
            then > start and result == "ok" and (its == slot or (its > slot and not sequence))
            for then, result, its in runs
        )
        for start, outcome, slot in runs
    )
    return outcomes, {"missed": missed, "failed": failed}


def write_ledger(site, rng, runs):
    """Write the runs in a format chosen at random, and return the ledger's name."""
    rows = [(iso(start), iso(start), status, named and iso(named)) for start, status, named in runs]
    name = rng.choice(("runs.jsonl", "rotated.jsonl", "runs.csv", "runs.db"))
    records = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    if name == "runs.db":
        database = sqlite3.connect(site.folder / name)
        with database:
            database.execute(f"CREATE TABLE runs {COLUMNS}")
            database.executemany("INSERT INTO runs VALUES (?, ?, ?, ?)", rows)
            if rng.random() < 0.5:
                database.execute("CREATE INDEX by_time ON runs (started_at)")
        database.close()
    elif name == "runs.csv":
        with open(site.folder / name, "w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *rng.sample(rows, len(rows))])
    elif name == "runs.jsonl":
        site.write_lines(name, records)
    else:
        older, old = sorted(rng.choices(range(len(rows) + 1), k=2))
        (site.folder / f"{name}.2.gz").write_bytes(gzip.compress(site.write_lines(name, records[:older]).read_bytes()))
        site.write_lines(f"{name}.1", records[older:old])
        site.write_lines(name, records[old:])
    return name


@pytest.mark.parametrize("seed", [*range(60), 3217, 4790])  # those two: a failure between two files' last rows
def test_slots_and_open_findings_match_the_plain_rules(site, seed):
    rng = random.Random(seed)
    schedule, zone, sequence = rng.choice(list(SCHEDULES)), rng.choice(ZONES), rng.random() < 0.4
    begin = int(at(rng.choice(BEGINNINGS) + "T00:00Z"))
    times = range(begin - 4 * 86400, begin + 8 * 86400, 1800)
    slots = [time for time in times if SCHEDULES[schedule](datetime.fromtimestamp(time, ZoneInfo(zone)))]
    recent = [slot for slot in slots if slot >= begin]
    runs = random_history(rng, recent[: rng.randint(2, len(recent))]) or [(recent[0], "ok", None)]
    now = max(runs[0][0], rng.choice(recent) + rng.choice((0, GRACE, GRACE + 1, 1500)))
    name = write_ledger(site, rng, runs)
    since = begin - 86400 if rng.random() < 0.3 and name != "rotated.jsonl" else None
    job = f'[jobs.job]\nschedule = "{schedule}"\ntimezone = "{zone}"\nledger = "{name}"\n'
    job += 'type = "sequence"\n' * sequence + (f"since = {iso(since)}" if since else "")

    report = site.configure(job).report(now=now)
    outcomes, counts = expected_by_plain_rules(slots, runs, since, now, sequence)
    shown = {slot.scheduled: slot.outcome for slot in report.slots}
    window = [slot for slot in outcomes if slot >= now - WINDOW]
    assert [shown.get(slot) for slot in window] == [outcomes[slot] for slot in window]
    found = {kind: sum(each.count for each in report.findings if each.open and each.kind == kind) for kind in counts}
    assert found == counts
    assert report.state != "ok" or not any(counts.values())
