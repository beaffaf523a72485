"""Which of the truth's files, pixels and classes are which of the job's."""
