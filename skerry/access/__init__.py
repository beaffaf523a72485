"""What a job may read, write and show: paths, hosts, and the secrets in URLs."""
