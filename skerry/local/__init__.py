"""Jobs from Python with no service: `skerry.run` and `skerry.load_job`."""
