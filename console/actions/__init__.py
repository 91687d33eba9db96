"""What an operator can do to a job, and the engine that plans, locks and audits it."""
