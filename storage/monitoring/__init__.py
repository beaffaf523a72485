"""What operators watch: health, queues and logs."""
