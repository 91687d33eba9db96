"""What the tests of pause, mark, backfill and start share: a job that notes each time that it works."""

import time

from tests.support import DAY, daily, daily_slot, utc, wait_for

# It fails for a date that has a file `fail-DATE`, and waits while there is a file `hold`.
WORK = """echo "$RUNROLL_DATE" >> began; echo "$RUNROLL_KEY" >> keys
while [ -e hold ]; do sleep 0.05; done
[ -e "fail-$RUNROLL_DATE" ] && exit 7
echo "$RUNROLL_DATE" >> worked
"""


def date_of(days_ago):
    return utc(daily_slot(days_ago))[:10]


def dates(*days_ago):
    return [date_of(each) for each in days_ago]


def configure(site, *, kind="sequence", safety="idempotent", more="", top=""):
    site.write("work.sh", WORK)
    keys = f'schedule = "{daily()}"\ncommand = "sh work.sh"\ntype = "{kind}"\nsafety = "{safety}"\n{more}'
    return site.configure(f"[jobs.job]\n{keys}", top)


def on_day(site, days_ago, *arguments, hours=0):
    """Run a command just after the slot of that day, or some hours later."""

    return site.run_shifted(daily_slot(days_ago) + 5 + hours * 3600 - time.time(), *arguments)


def with_gap(site, days, **options):
    """Give the job one success, followed by this many slots that were missed."""
    configure(site, **options)
    assert on_day(site, days, "run", "job").returncode == 0
    for name in ("began", "keys", "worked"):
        (site.folder / name).unlink()
    return site


def worked(site, name="worked"):
    return site.read(name).split()


def outcomes(site, days=10):
    """Return the outcome of each slot, by its date."""
    slots = site.json("show", "job", "--since", f"{days * DAY}s")["slots"]
    return {slot["scheduled"][:10]: slot["outcome"] for slot in slots}


def wait_until_idle(site):
    def is_idle():
        report = site.report()
        return not report.busy and (report.series is None or report.series.is_over)

    wait_for(is_idle, 90)
