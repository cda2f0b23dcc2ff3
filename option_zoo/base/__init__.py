"""What every other room uses: errors, schemas, seeds, threads and progress bars."""
