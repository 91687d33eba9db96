"""Reading and changing a job's own ledgers, manifests, queues and heartbeats."""
