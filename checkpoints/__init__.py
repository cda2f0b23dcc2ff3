"""The zoo: one `<name>/v<N>/` folder for each released checkpoint."""
