"""`simulate --jobs`: how long jobs wait under each way of queueing."""
