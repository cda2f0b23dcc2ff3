"""Episodes from what a robot logged. `reading.read_logs` is the way in."""
