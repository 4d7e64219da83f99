"""Reading a DeschedulerPolicy, and the pods that it protects."""
