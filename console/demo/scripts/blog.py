"""A blog pipeline, one stage a call. It keeps a queue of topics and a manifest for each run."""

import json
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

QUEUE = Path("intake.json")
STAGE_OUTPUTS = {"source": "sources.md", "draft": "draft.md", "image": "hero.svg"}

Topic = dict[str, str]


def utc_now() -> str:
    """Return the time as ISO 8601."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def log(stage: str, message: str) -> None:
    """Print a line with the time and the stage."""
    print(f"{datetime.now():%Y-%m-%d %H:%M:%S} INFO {stage}: {message}", flush=True)


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(".tmp")
    temporary.write_text(text)
    temporary.replace(path)


def choose_topic(queue: list[Topic]) -> Topic:
    """Return the topic that runroll names, or else the first that is pending."""
    wanted = os.environ.get("RUNROLL_ENTRY")
    if wanted:
        return next(topic for topic in queue if topic["topic_id"] == wanted)
    return next(topic for topic in queue if topic["status"] == "pending")


def save_progress(queue: list[Topic], topic: Topic, **progress: str) -> None:
    """Write this run's manifest, and then the queue."""
    run_id = os.environ["RUNROLL_RUN_ID"]
    path = Path("runs", run_id, "manifest.json")
    started_at = json.loads(path.read_text())["started_at"] if path.exists() else utc_now()
    manifest = {"run_id": run_id, "started_at": started_at, "topic_id": topic["topic_id"], "pid": os.getppid()}
    write_atomically(path, json.dumps(manifest | progress, indent=2))
    write_atomically(QUEUE, json.dumps(queue, indent=2))


def run_stage(stage: str) -> None:
    """Claim a topic and write this stage's file. The last stage publishes the topic."""
    queue = json.loads(QUEUE.read_text())
    topic = choose_topic(queue)
    topic["status"] = "processing"
    save_progress(queue, topic, status="running", stage=stage)
    log(stage, f"working on {topic['topic_id']}, {topic['title']}")
    time.sleep(1)
    if stage != "publish":
        write_atomically(Path("drafts", topic["topic_id"], STAGE_OUTPUTS[stage]), topic["title"] + "\n")
        return
    write_atomically(Path("site", os.environ["RUNROLL_DATE"] + ".html"), f"<h1>{topic['title']}</h1>\n")
    topic["status"] = "published"
    save_progress(queue, topic, status="completed", stage=stage, finished_at=utc_now())
    Path(os.environ["RUNROLL_RESULT"]).write_text("items=1\n")
    log(stage, "live")


if __name__ == "__main__":
    run_stage(sys.argv[1])
