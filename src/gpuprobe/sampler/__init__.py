"""The process that reads the driver for a job, and the job's client of it."""
