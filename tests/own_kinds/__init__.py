"""What a contributor would write to add each kind of thing: one file, and nothing else."""
