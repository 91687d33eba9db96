"""The decisions about a job, as pure functions with the time passed in. `verdict.judge` is the place to start."""
