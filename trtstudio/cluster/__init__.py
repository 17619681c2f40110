"""Runs jobs on a Dask cluster. Scheduling, retries and TLS are Dask's; the files travel through its queues."""
