"""Run some code once for each way that it can go, by replaying it with other choices each time."""
