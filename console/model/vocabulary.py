"""The names and words that the record reader knows with no help from the config."""

# Our name for each field, then the names it is found by, likeliest first.
FIELD_NAMES: dict[str, tuple[str, ...]] = {
    "id": ("run_id", "execution_id", "id"),
    "key": ("run_key", "key"),
    "job": ("job_name", "job", "job_id", "dag_id", "pipeline_name"),
    "status": ("status", "last_status", "state", "outcome", "overall_status", "ok", "success"),
    "start": ("started_at", "start_time", "start_date", "start", "run_at_ms", "claimed_at", "started"),
    "end": (
        *("finished_at", "ended_at", "completed_at", "closed_at", "end_time", "end_date", "stop_time", "end"),
        *("finished", "ended"),
    ),
    "at": ("timestamp", "ts", "run_at", "ran_at", "run_ts", "last_run_at", "last_run", "time", "at", "date"),
    "scheduled": ("scheduled_for", "scheduled_time", "scheduled_at", "scheduled"),
    "duration": ("duration", "duration_s", "duration_seconds", "duration_sec", "duration_ms"),
    "exit_code": ("exit_code", "rc"),
    "error": ("error", "error_message", "last_error"),
    "message": ("message", "detail", "reason"),
    "items": ("items",),
    "pid": ("pid",),
    "host": ("host", "hostname"),
    "stage": ("stage", "current_stage", "step"),
    "entry": ("topic_id", "entry_id"),
    "log": ("log",),
}
# In a queue, an entry's id is found by these names instead.
QUEUE_IDS = ("topic_id", "entry_id", "id", "slug")
# In a queue, these say when an entry was added, and these too when it is due.
QUEUED_AT_NAMES = (
    "enqueued_at",
    "queued_at",
    "created_at",
    "added_at",
    "inserted_at",
    "submitted_at",
    "created",
    "added",
)
QUEUE_DUE_NAMES = ("available_at", "not_before", "run_after", "start_after", "due_at")
# In a queue, these say when an entry was claimed, and by whom.
CLAIMED_AT_NAMES = ("claimed_at", "locked_at", "reserved_at", "leased_at", "acquired_at", "taken_at", "picked_up_at")
_CLAIMED = ("locked", "claimed", "reserved", "leased", "acquired", "taken", "picked", "picked_up")
OWNER_FIELD_NAMES: dict[str, tuple[str, ...]] = {
    "owner": (
        *(f"{verb}_{ending}" for ending in ("by", "by_id") for verb in _CLAIMED),
        *(f"{noun}_{ending}" for ending in ("owner", "holder") for noun in ("lock", "claim", "lease")),
        "worker_id",
    ),
    "pid": ("pid", "worker_pid", "owner_pid"),
    "host": ("worker_host", "worker_hostname", "owner_host", *FIELD_NAMES["host"]),
    "session": ("backend_pid", "pg_backend_pid"),
    "lock": (),  # only the config can say which key a worker locks
    "heartbeat": ("heartbeat_at", "last_heartbeat_at", "last_heartbeat", "heartbeat"),
    "lease": (
        *(f"{verb}_until" for verb in ("locked", "claimed", "reserved", "leased")),
        *(
            f"{noun}_{end}"
            for noun in ("lease", "lock", "claim")
            for end in ("expires_at", "expires", "expiry", "until")
        ),
    ),
}
FIELDS = tuple(dict.fromkeys((*FIELD_NAMES, "queued", "day", *OWNER_FIELD_NAMES)))

# What each status word means. A `*` stands for any text.
STATUS_WORDS: dict[str, tuple[str, ...]] = {
    "ok": ("ok", "success", "succeeded", "completed", "complete", "done", "published"),
    "failed": (
        "failed",
        "failure",
        "fail",
        "error",
        "crashed",
        "timeout",
        "killed",
        "aborted",
        "cancelled",
        "*_failed",
    ),
    "running": ("running", "open", "start", "started", "processing", "in_progress", "claimed"),
    "waiting": ("pending", "queued", "scheduled", "todo", "inbox"),
    "skipped": ("skip", "skipped*"),
}
STATUS_KEYS = tuple(STATUS_WORDS)
ENDED_WORDS = frozenset({"finished", "closed", "ended"})  # over, with the result left to the exit code or error
# These mean waiting only in a queue. A run that says "waiting" may have begun, and must not be passed over.
QUEUE_WAITING = ("new", "waiting", "enqueued", "unprocessed", "unclaimed", "not_started", "to_do", "queue")
# Words that often have these meanings, but not always. A reset writes none of them on this alone: it asks.
LIKELY_WORDS: dict[str, tuple[str, ...]] = {
    "waiting": ("ready", "available", "fresh", "created", "submitted", "incoming", "idle", "backlog", "unsent"),
    "ok": ("sent", "processed", "delivered", "posted", "uploaded", "synced"),
    "failed": ("dead", "rejected", "canceled", "discarded", "expired", "deleted", "invalid", "errored"),
}
