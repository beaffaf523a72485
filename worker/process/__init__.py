"""The worker as a service: its Celery app, its registration and its liveness."""
