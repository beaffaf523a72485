"""One module for each task, named as it is. It has the task's block, and `TASK`."""
