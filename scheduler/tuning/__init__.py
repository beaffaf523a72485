"""`skerry tune`: tries the ways to run a job on a sample of its inputs."""
