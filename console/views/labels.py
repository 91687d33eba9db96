"""A job's description, owner, runbook and tags, in words."""

from console.model.board import JobProfile


def job_labels(job: JobProfile) -> dict[str, str]:
    """Return those of a job's labels that are set, by their titles: `{"Owner": "data team", "Tags": "db, etl"}`."""
    labels = {"About": job.description, "Owner": job.owner, "Tags": ", ".join(job.tags), "Runbook": job.runbook}
    return {title: text for title, text in labels.items() if text}


def describe_job(job: JobProfile) -> str:
    """Return a job's labels on one line, or "" if it has none. The runbook is last, so nothing runs into its link."""
    labels = job_labels(job)
    parts = [labels.pop("About", "").rstrip("."), *(f"{title}: {text}" for title, text in labels.items())]
    return ". ".join(filter(None, parts))
