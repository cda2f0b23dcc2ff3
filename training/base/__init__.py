"""What every phase works with: tasks, processes, symmetry and the trainer's interface."""
